"""Signal processing as pure functions: arrays in, arrays out."""
