"""Makes prompts, and the commands that carry them, from what the user gives the playground."""
