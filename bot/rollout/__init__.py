"""Keeps AGENTS.md blocks current by pull request, and shows where the organisation stands."""
