"""What a pulse is sent through. Only the gate calls these."""
