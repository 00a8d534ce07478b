"""The queue, the worker, and which delivery or sweep leads to which feature's work."""
