"""What plots and reports are drawn from, gathered in bounded memory."""
