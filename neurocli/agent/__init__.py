"""The companion: a language model that is told how its user is doing, and can act through tools."""
