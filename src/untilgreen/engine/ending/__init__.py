"""The end of a run: the wrap-up, the commit and the notification."""
