"""The weekly pull request, which joins learned rules and pruning."""
