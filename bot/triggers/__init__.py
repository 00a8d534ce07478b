"""Guidance that reaches an agent when its own words match a pattern."""
