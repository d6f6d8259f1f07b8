"""The steps that only some runs take: tests first, the tester, and the ratchet."""
