"""When the findings comment is written."""
