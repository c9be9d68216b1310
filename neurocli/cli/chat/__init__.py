"""`neuro chat`. The screen has the main thread, and the talk runs beside it, one line at a time."""
