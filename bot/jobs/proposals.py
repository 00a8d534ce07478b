"""When rules are proposed."""
