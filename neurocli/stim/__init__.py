"""The stimulation gate and its targets."""
