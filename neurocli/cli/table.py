"""Every command, with its place in the help. Only the one that is run gets imported."""

COMMANDS: dict[str, dict[str, str]] = {
    "Sessions": {
        "start": "Start a session on a headset, a file or the simulator.",
        "stop": "End a session.",
        "status": "Show how a session is doing.",
        "devices": "List the sources that can be started, and what is plugged in.",
        "doctor": "Check the set-up and the signal, and say how to mend them.",
        "emotiv": "Train an Emotiv headset's mental command.",
        "key": "Keep the credentials of Emotiv and other services.",
        "player": "Pause, resume, seek or change the speed of a file.",
        "daemon": "Show or stop the daemon.",
    },
    "In and out": {
        "stream": "Write a session's records as they arrive.",
        "replay": "Play a file or the simulator into a pipe.",
        "record": "Save a session to a file.",
        "recover": "Finish recordings that were interrupted.",
        "label": "Mark a moment of a session.",
        "inspect": "Show what a file holds.",
        "export": "Convert a recording for another program.",
    },
    "Stages": {
        "filter": "Filter, re-reference, pick or decimate the EEG.",
        "metrics": "Measure bands, complexity, scores, heart and head.",
        "quality": "Judge the signal at each electrode.",
        "gestures": "Report blinks, winks, clenches and moves of the head.",
        "psd": "Measure the power spectrum.",
        "epochs": "Cut and average the EEG around labels or pulses.",
        "tokens": "Turn band power into integers for a sequence model.",
        "phase": "Make triggers timed to a phase of an oscillation.",
        "when": "Turn a condition into triggers.",
    },
    "History": {
        "sessions": "List, delete and prune past sessions.",
        "session": "Sum up a session: means, trends, labels and quality.",
        "compare": "Show how two stretches differ, and how surely.",
        "umap": "Map two stretches, and score how well they separate.",
        "sleep": "Stage a night's sleep, and draw its hypnogram.",
        "search": "Find labels by words or meaning, and moments by signal.",
        "import": "Add recordings to the history.",
        "recordings": "List recordings by subject, task and run, or export them for neuro-mcp.",
        "calibrate": "Store a personal baseline and alpha peak.",
        "batch": "Run stages on a study's files, on all cores or a cluster.",
    },
    "Practice": {
        "protocol": "List, suggest and run guided practices, and see what helps.",
        "tone": "Play a tone whose pitch follows a metric.",
        "notify": "Show a desktop notification, once or for each event.",
        "timer": "Time rounds of work and break, and label them.",
    },
    "Kept running": {
        "publish": "Put the records on stdin onto a session.",
        "attach": "Keep a pipeline running on a session.",
        "detach": "End an attached pipeline.",
        "processors": "List stages, plugins and attached pipelines.",
    },
    "Stimulation": {
        "stim": "Arm targets and send pulses, through the safety gate.",
    },
    "Companion": {
        "ask": "Ask a language model that is told how you are doing.",
        "chat": "Talk with the companion, above a live footer of your scores.",
        "consent": "Say which providers may be sent your brain data.",
        "skills": "List or print the skills that teach an agent to use neuro.",
        "memory": "Show, edit or clear what the companion remembers.",
        "style": "Show, reset or switch off the fit of the companion's style.",
    },
    "Views": {
        "top": "Watch the signal, scores and events live in the terminal.",
        "monitor": "Watch and control a session in a browser.",
    },
    "Other programs": {
        "bridge": "Send to LSL or OSC, or take LSL markers.",
        "serve": "Serve NeuroSkill's WebSocket and HTTP API to its clients.",
    },
}
NAMES = [name for group in COMMANDS.values() for name in group]
