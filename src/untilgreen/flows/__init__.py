"""Work that is built on runs: graphs, tickets, comparisons, tries, audits, timers, and their worktrees."""
