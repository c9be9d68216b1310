"""What a monitor is started with."""

from dataclasses import dataclass

from neurocli import config
from neurocli.errors import UsageError


@dataclass(frozen=True)
class Settings:
    session: str
    port: int = 0
    """0 takes any that is free."""
    read_only: bool = False
    subject: str | None = None
    model: str | None = None
    base_url: str | None = None

    def __post_init__(self) -> None:
        config.checked_name(self.session, "session name")
        if not 0 <= self.port <= 65535:
            raise UsageError("usage", f"{self.port} is not a port", "Give 1 to 65535, or 0 for any free one.")
