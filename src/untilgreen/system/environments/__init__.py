"""What a project needs besides its commit: installed packages and ignored files, and how a worktree gets its own."""
