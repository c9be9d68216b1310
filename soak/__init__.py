"""`make soak`: long runs of the real programs under seeded faults. See docs/reliability.md."""
