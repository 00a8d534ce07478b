"""The rules that an agent needs for one stage of a task, as text within a budget."""
