"""The HTTP routes. They check, call a feature and answer."""
