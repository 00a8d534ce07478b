"""What commits change, worked out by the git program. Start with `on_clone` in `clones`."""
