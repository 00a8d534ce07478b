"""The only code that calls the forge and knows its quirks."""
