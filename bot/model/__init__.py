"""The language model: its client, batches, stored answers and budgets."""
