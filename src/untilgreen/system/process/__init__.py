"""Start commands, follow them, and end what they leave behind."""
