#!/bin/sh
# Exit status 2 makes Claude Code refuse the action and show stderr to the model.
echo "The check runs only in this checkout, so the work must be done here. Use no worktree and no isolated subagent." >&2
exit 2
