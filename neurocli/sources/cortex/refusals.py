"""What Cortex's error codes mean to the person who meets them."""

from neurocli.errors import Exit, NeuroError

QUOTA_EMPTY = -32019
HEADSET_HINT = "Switch it on, and check that EMOTIV Launcher sees it."
APPROVAL_HINT = "Approve it in EMOTIV Launcher, and try again (neuro start takes --wait 2m)."
_LICENCE_HINT = (
    "Without a raw EEG licence, register an app that does not ask for EEG, and add that app's key."
)
_CLOUD = ("no-cortex", "Check this machine's internet connection, and try again.")
_MEANINGS: dict[object, tuple[str, str]] = {
    -32000: _CLOUD,
    -32003: _CLOUD,
    -32002: ("no-licence", _LICENCE_HINT),
    -32027: ("no-licence", _LICENCE_HINT),
    -32004: ("no-device", HEADSET_HINT),
    -32021: ("bad-key", "The client ID or secret is wrong. Store them again with: neuro key add emotiv"),
    -32046: ("bad-profile", "Unload the profile in the program that uses it, or name another."),
    -32102: ("not-approved", APPROVAL_HINT),
}
_OTHERWISE = ("cortex-refused", "Check EMOTIV Launcher, and that no other neuro session uses the headset.")
_WORTH_RETRYING = ("no-cortex", "no-device", "not-approved")


class Refusal(NeuroError):
    def __init__(self, request: str, number: object, said: str) -> None:
        code, hint = _MEANINGS.get(number, _OTHERWISE)
        self.number, self.reason = number, f"{said.rstrip('.')} ({number})"
        super().__init__(code, f"Cortex refused {request}: {self.reason}", hint)
        if code in _WORTH_RETRYING:
            self.status = Exit.NO_SESSION
