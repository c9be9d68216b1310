"""Guided practices as data: the catalogue, its loader, and a runner that does no I/O of its own."""
