"""Plots, reports and monitors."""
