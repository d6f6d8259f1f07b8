"""A flow: its events and state, the order of its parts, and its result."""
