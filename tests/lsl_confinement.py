"""Keeps Lab Streaming Layer on this machine. Left alone, liblsl looks for streams all over the network."""

import uuid

_SETTINGS = """\
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
MachineAddresses = {{127.0.0.1}}
ListenAddress = 127.0.0.1
Interfaces = {{127.0.0.1}}
TTLOverride = 0
[lab]
KnownPeers = {{127.0.0.1}}
SessionID = {session}
[log]
level = -2
"""


def confine_lsl(neuro):
    """Confines every process that `neuro` starts from now on; they see only each other's streams.

    Call it before the daemon starts. liblsl reads its settings once in a process, so use pylsl only
    in such children, never in the test's own process.
    """
    path = neuro.cwd / "confined_lsl.cfg"
    path.write_text(_SETTINGS.format(session=uuid.uuid4().hex))
    neuro.env["LSLAPICFG"] = str(path)
