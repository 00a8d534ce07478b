"""A reviewing agent's findings on a pull request, and the team's answers to them."""
