"""Git: running it, snapshots of the working tree, and worktrees."""
