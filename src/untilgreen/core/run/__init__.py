"""A run: its state, the decision about what happens next, its messages and its result."""
