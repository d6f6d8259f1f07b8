"""Which files are tests, which decide the verdict, and whether they have changed."""
