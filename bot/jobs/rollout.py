"""When AGENTS.md blocks and the overview are brought up to date."""
