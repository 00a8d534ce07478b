"""Writing to the forge: inert quoting, and writes that are safe to repeat."""
