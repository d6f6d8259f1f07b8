"""Follow a check through the project, to learn which files it is made of. parts.py has the rules."""
