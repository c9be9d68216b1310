"""What a monitor is started with."""

from dataclasses import dataclass

from neurocli import config
from neurocli.bridges import loopback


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
        loopback.check_port(self.port)
