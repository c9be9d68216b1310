"""The record format: types, the JSON Lines codec and durations."""
