"""`neuro top`: records go onto a `Board`, from which each frame is drawn."""
