"""Messages, children and forks."""
