"""The weekly pull request that proposes learned rules."""
