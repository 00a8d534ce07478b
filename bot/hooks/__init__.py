"""Claude Code hooks: rules at the right moment, and the guard."""
