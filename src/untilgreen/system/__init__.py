"""Checkouts, processes, git, locks and the journal's file."""

from untilgreen.system.checkout import Checkout
from untilgreen.system.children import Child, Command, shell
from untilgreen.system.commands import named_paths, simple_commands, why_unstartable
from untilgreen.system.journal import Journal, Step, as_typed, new_run_id
from untilgreen.system.processes import Identity, adopt_orphans
from untilgreen.system.secrets import StreamMask, is_model_key, mask, mask_files, mask_text
from untilgreen.system.snapshots import EMPTY_TREE, Snapshots
from untilgreen.system.streams import BothEnds, CappedLog, Lines, Tail
from untilgreen.system.supervisor import Exit, Pulse, Sink, Supervisor
from untilgreen.system.textfiles import read_text, read_toml
from untilgreen.system.workspace import Workspace, is_repository, key_for
from untilgreen.system.worktrees import Repository, Worktree, branch_name
