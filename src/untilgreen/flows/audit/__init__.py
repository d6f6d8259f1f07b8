"""`loop audit`: judge work that already exists.

An audit is an ordinary run with no round. It takes its baseline in a worktree of the base, is brought the work, and
ends on its verdict. subject.py finds the two commits, planning.py the settings, and running.py makes the run.
"""
