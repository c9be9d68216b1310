"""One module for each group of tools."""
