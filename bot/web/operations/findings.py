"""Reporting the findings of a review."""
