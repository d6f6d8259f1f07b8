"""The options: how they are declared, and how they are read from a command line or a file."""
