"""Every command, with its place in the help. Only the one that is run gets imported.

A stage's line names its class too. Any other command is the module of its name in `cli/commands/`.
"""

_TABLE: dict[str, dict[str, str | tuple[str, str]]] = {
    "Sessions": {
        "setup": "Find your headset, fit it, calibrate, and see a first result.",
        "start": "Start a session on a headset, a file or the simulator.",
        "stop": "End a session.",
        "status": "Show how a session is doing.",
        "devices": "List the sources, and what is plugged in.",
        "doctor": "Check the set-up and the signal, and say how to mend them.",
        "player": "Pause, resume, seek or change the speed of a file.",
        "daemon": "Show or stop the daemon.",
        "emotiv": "Train an Emotiv headset's mental command.",
    },
    "In and out": {
        "stream": ("Write a session's records as they arrive.", "api.streams:Stream"),
        "replay": ("Play a file or the simulator into a pipe.", "api.files:Replay"),
        "record": ("Save a session to a file.", "api.recording:Save"),
        "label": "Mark a moment of a session, or write a note in your diary.",
        "inspect": "Show what a file holds.",
        "import": "Add recordings to the history.",
        "export": ("Convert a recording for another program.", "api.export:Export"),
        "recover": "Finish recordings that were interrupted.",
    },
    "Stages": {
        "filter": ("Filter, re-reference, pick or decimate the EEG.", "stages.filter:Filter"),
        "clean": ("Repair blinks and bursts in the EEG.", "stages.clean:Clean"),
        "metrics": ("Measure bands, complexity, scores, heart and head.", "stages.metrics.stage:Metrics"),
        "quality": ("Judge the signal at each electrode.", "stages.quality:Quality"),
        "gestures": (
            "Report blinks, winks, clenches and moves of the head.",
            "stages.gestures.stage:Gestures",
        ),
        "psd": ("Measure the power spectrum.", "stages.psd:Psd"),
        "epochs": ("Cut and average the EEG around labels or pulses.", "stages.epochs:Epochs"),
        "tokens": ("Turn band power into integers for a sequence model.", "stages.tokens:Tokens"),
        "phase": ("Make triggers timed to a phase of an oscillation.", "stages.phase:Phase"),
        "decode": ("Tell states or responses apart with a trained decoder.", "stages.decode:Decode"),
        "when": ("Turn a condition into triggers.", "stages.when:When"),
    },
    "Pipelines": {
        "run": "Run a pipeline of stages in one process.",
        "publish": ("Put the records on stdin onto a session.", "api.events:Publish"),
        "attach": "Keep a pipeline running on a session.",
        "detach": "End an attached pipeline.",
        "processors": "List stages, plugins and attached pipelines.",
    },
    "Stimulation": {
        "stim": "Arm targets and send pulses, through the safety gate.",
        "stim send": ("Send a pulse for each trigger.", "api.sending:Send"),
    },
    "History": {
        "sessions": "List, delete and prune past sessions.",
        "session": "Sum up a session: means, trends, labels and quality.",
        "labels": "List, edit and remove labels and diary notes.",
        "recordings": "List recordings by subject, task and run, or export them.",
        "compare": "Show how two stretches or groups differ, and how surely.",
        "trend": "Show whether metrics rise or fall over weeks.",
        "sleep": ("Stage a night's sleep, and draw its hypnogram.", "api.sleep:Sleep"),
        "search": "Find labels by words or meaning, and moments by signal.",
        "umap": "Map two stretches, and score how well they separate.",
        "train": "Train a decoder on your own labels, and judge it.",
        "calibrate": "Store a personal baseline and alpha peak.",
        "study": "Run a blind, controlled study, from allocation to result.",
        "batch": "Run stages on a study's files, on all cores or a cluster.",
    },
    "Practice": {
        "protocol": "List, suggest and run guided practices, and see what helps.",
        "tone": ("Play a tone whose pitch follows a metric.", "api.sonify:Sonify"),
        "notify": ("Show a desktop notification, once or for each event.", "api.announcing:Notify"),
        "timer": "Time rounds of work and break, and label them.",
    },
    "Companion": {
        "ask": "Ask a language model that is told how you are doing.",
        "chat": "Talk with the companion, with your scores in view.",
        "key": "Keep the keys of model providers and Emotiv.",
        "consent": "Say which providers may be sent your brain data.",
        "memory": "Show, edit or clear what the companion remembers.",
        "style": "Show, reset or switch off the fit of the companion's style.",
    },
    "Views": {
        "top": "Watch the signal, scores and events live in the terminal.",
        "monitor": "Watch and control a session in a browser.",
        "plot": "Draw traces, spectra, metrics, sleep or a comparison.",
        "report": "Write one HTML page on a session, a night or a comparison.",
    },
    "Other programs": {
        "serve": "Serve NeuroSkill's WebSocket and HTTP API to its clients.",
        "mcp": "Serve neuro's tools to an AI agent, over MCP.",
        "bridge": "Send to LSL or OSC, or take LSL markers.",
        "bridge lsl": ("Offer records as LSL streams.", "bridges.lsl:LslBridge"),
        "bridge osc": ("Send records as OSC messages.", "bridges.osc:OscBridge"),
    },
    "Learning more": {
        "help": "Show a command's help, or a part of the manual.",
        "man": "Read a command's man page.",
        "recipes": "List, print and run ready-made shell scripts.",
        "skills": "List or print the skills that teach an agent to use neuro.",
        "schema": "Print the JSON Schema of the records.",
        "completion": "Print Tab completion for bash, zsh or fish.",
    },
}
STAGES = {
    name: line[1] for group in _TABLE.values() for name, line in group.items() if isinstance(line, tuple)
}
"""By name, `module:Class` within the package."""
COMMANDS = {
    title: {
        name: line if isinstance(line, str) else line[0] for name, line in group.items() if " " not in name
    }
    for title, group in _TABLE.items()
}
SUMMARIES = {name: summary for group in COMMANDS.values() for name, summary in group.items()}
NAMES = list(SUMMARIES)
_COVERED = {
    "first-session": "setup",
    "install": "help man",
    "tab-completion": "completion",
    "sources sessions": "start stop status player daemon stream",
    "headsets": "devices",
    "checking": "doctor",
    "sources emotiv": "emotiv",
    "files": "replay inspect",
    "files recordings": "record",
    "recovering": "recover",
    "catalogue": "import recordings",
    "files export": "export",
    "spectra": "psd tokens",
    "measuring metrics": "metrics",
    "measuring quality": "quality",
    "measuring gestures": "gestures",
    "filters": "filter",
    "repairing-blinks": "clean",
    "evoked-responses": "epochs",
    "calibration": "calibrate",
    "decoders": "decode train",
    "conditions": "when",
    "notifications": "notify timer",
    "stimulation": "stim",
    "phase-locking": "phase",
    "pipelines": "run publish attach detach processors",
    "loops recipes": "recipes",
    "history": "sessions session",
    "history labels": "label labels",
    "comparing": "compare umap",
    "trends": "trend",
    "history sleep": "sleep",
    "history search": "search",
    "protocols": "protocol",
    "feedback": "tone",
    "studies": "study",
    "batches": "batch",
    "companion": "ask",
    "companion chat": "chat",
    "models": "key",
    "privacy": "consent",
    "companion memory": "memory",
    "companion style": "style",
    "views top": "top",
    "views monitor": "monitor",
    "plots": "plot",
    "reports": "report",
    "neuroskill": "serve",
    "integrations mcp": "mcp",
    "lsl-and-osc": "bridge",
    "integrations skills": "skills",
    "records": "schema",
    "settings": "config",  # the man page of that name
}
TOPICS = {name: topic for topic, names in _COVERED.items() for name in names.split()}
"""By command, its part of the manual, as `neuro help` takes it."""
_ALSO_CALLED = {
    "setup": "pair fit",
    "start": "connect begin",
    "stop": "disconnect end exit quit",
    "quality": "contact electrode electrodes impedance",
    "protocol": "meditate breathe breathing",
    "first-session": "tutorial quickstart",
    "heart-and-head": "hrv",
    "evoked-responses": "erp n170 p300",
    "the-study-file": "yoked",
}
SYNONYMS = {word: name for name, words in _ALSO_CALLED.items() for word in words.split()}
"""By a word that newcomers try, the command or topic that they mean."""
EXAMPLE_FILES = {"sample.jsonl": "neuro replay sim --for 60s > sample.jsonl"}
"""What the commands' examples take for granted, and the line that makes it."""
