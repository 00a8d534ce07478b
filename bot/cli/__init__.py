"""The `rulekeeper` command. Each command imports heavy things only when it runs."""
