"""What identifies a call of a step, and what the step changes in its arguments and its instance."""
