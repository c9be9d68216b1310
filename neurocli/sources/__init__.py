"""Where signals come from: the simulator, files and boards."""
