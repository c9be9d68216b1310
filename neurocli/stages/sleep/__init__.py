"""Sleep staging with YASA's trained model: of a whole night, and causally as it goes."""
