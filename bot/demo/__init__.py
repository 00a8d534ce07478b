"""A tour of the bot on a throwaway forge."""
