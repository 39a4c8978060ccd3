"""The checkpoint saver, and the layout of its data in the run's values."""
