"""Who a caller is, who is on the team, and what may be shown to whom."""
