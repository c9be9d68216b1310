"""The acquisition daemon, its child processes and its client."""
