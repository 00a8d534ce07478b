"""Keeps each repository's rule files, merged rules and digest in Redis."""
