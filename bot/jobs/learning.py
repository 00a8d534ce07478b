"""When evidence is collected and mined."""
