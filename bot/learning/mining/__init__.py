"""Finds what reviewers and agents keep saying, and words it as rules. No I/O."""
