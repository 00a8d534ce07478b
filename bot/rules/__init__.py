"""The rule formats and everything computed from them. No I/O."""
