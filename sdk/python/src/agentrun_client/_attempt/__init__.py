"""The state that a process keeps for its attempt, and its link to the runtime."""
