"""Recording observations and listing learned rules."""
