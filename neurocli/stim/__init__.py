"""The stimulation gate and its targets."""

from neurocli.errors import RefusedError

_HINTS = {
    "not-enabled": "Set allow_hardware = true under [stim] in config.toml.",
    "not-armed": "Arm it with: neuro stim arm --target NAME",
    "no-terminal": "Run it at a terminal. To arm from scripts, set unattended = true for the target.",
    "not-confirmed": "Run it again, and type the target's name.",
    "unsafe-config": "Mend it in config.toml. See: neuro help keys-of-a-target",
    "not-live": "To rehearse on a file or the simulator, arm with --allow-replay.",
    "no-session": "Start one with: neuro start SOURCE",
    "poor-signal": "Check the electrodes with: neuro quality",
    "stopped": "Start the loop again; for an attached one, run: neuro processors reset NAME",
    "bad-parameter": "See the target's parameters with: neuro stim targets",
    "over-ceiling": "See the target's ceilings with: neuro stim targets",
}


class Refusal(RefusedError):
    """The gate's no.

    not-enabled: `allow_hardware` is not true.
    unsafe-config: The target lacks a ceiling or a template that it needs.
    no-terminal, not-confirmed: Nobody typed the target's name.
    not-armed, expired: There is no arm, or the pulse would outlast it.
    bad-parameter: A parameter is unknown, is not a fit value, or would break out of its template.
    over-ceiling, over-budget: It is past a ceiling; or past the arm's budget or the daily dose.
    too-fast: It is too soon for the rate ceiling, the last pulse's length or the blanking.
    no-session, not-streaming, not-live: The session is absent; stalled or paused; or simulated or replayed.
    poor-signal: Too few channels are good, or their quality is unknown or over 1 s old.
    other-stream, replayed, stale: The trigger is from another stream, from a recording, or older than `max_age`.
    too-early, too-late: Its `at` is over 1 s ahead, or over 5 ms past (for a train's pulse, over `max_age`).
    cancelled: Its sender has ended or is suspended, or a disarm or a stricter setting came while it waited.
    stopped: Its loop on a software target was running at a disarm.
    no-log: The log cannot be written.
    no-board, no-player, settling: The back end is not ready.
    send-failed: It may have gone out in part. The target is disarmed.
    sham: It was withheld on purpose. This does not change the exit status.
    """

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, reason, _HINTS.get(code, "See what happened with: neuro stim log"))
