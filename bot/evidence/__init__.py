"""What rules are learned from, and the rules that were learned."""
