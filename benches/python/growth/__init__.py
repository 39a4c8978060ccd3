"""What a run stores, and what its resume reads, as it grows."""
