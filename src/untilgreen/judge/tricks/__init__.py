"""Find what an edit of source code may do to fool a check. These modules only read text; the guards run the check."""
