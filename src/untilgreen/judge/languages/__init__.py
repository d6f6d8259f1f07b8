"""What the guards need to know about particular languages and build files."""
