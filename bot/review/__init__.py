"""Reviews the lines that a change adds against the rules: by their checks, and by a model."""
