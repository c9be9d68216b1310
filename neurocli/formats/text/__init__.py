"""Recordings saved as rows of text, recognised by their content."""

from neurocli.formats.text.reader import open_text

__all__ = ["open_text"]
