"""When a pull request is checked."""
