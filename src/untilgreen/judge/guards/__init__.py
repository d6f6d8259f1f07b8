"""The guards, which look for reasons not to believe a green check."""
