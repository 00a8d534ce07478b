"""Learning rules from review comments and from what agents observe."""
