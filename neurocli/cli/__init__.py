"""The neuro command."""
