"""Stages: records in, records out, keeping time by the records alone."""
