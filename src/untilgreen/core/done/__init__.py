"""The definition of "done". Read outcome.py first: it is the only source of `verified`."""
