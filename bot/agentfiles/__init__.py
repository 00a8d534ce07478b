"""Which files the bot writes into a repository for its agents."""
