"""Checkouts, processes, git, locks and the journal's file."""

from untilgreen.system.checkout import Checkout
from untilgreen.system.git.snapshots import EMPTY_TREE, Snapshots
from untilgreen.system.git.worktrees import Repository, Worktree, branch_name
from untilgreen.system.journal import Journal, Step, as_typed, new_run_id
from untilgreen.system.process.children import Channel, Child, Command, shell
from untilgreen.system.process.streams import BothEnds, CappedLog, Lines, Tail
from untilgreen.system.process.supervisor import Exit, Pulse, Sink, Supervisor
from untilgreen.system.process.tracking import Identity, adopt_orphans
from untilgreen.system.sandbox import unconfined
from untilgreen.system.secrets import StreamMask, is_model_key, mask, mask_files, mask_text
from untilgreen.system.shell_commands import named_paths, simple_commands
from untilgreen.system.startable import why_unstartable
from untilgreen.system.textfiles import read_text, read_toml
from untilgreen.system.workspace import Workspace, is_repository, key_for
