"""What is kept of each session, and the questions that can be asked of it."""
