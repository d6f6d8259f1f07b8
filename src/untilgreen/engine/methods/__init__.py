"""The steps that only some runs take: tests first, and the ratchet."""
