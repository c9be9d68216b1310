"""Records in other programs' protocols."""
