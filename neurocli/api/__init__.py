"""Each operation, once. Every interface is a thin skin on these modules."""
