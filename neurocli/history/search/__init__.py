"""Finds labels by their words and their meaning, and moments by their signal."""
