"""The process that a cluster's worker starts for a part: python -m untilgreen.cli.part FOLDER < ASSIGNMENT"""

import os
import sys
from pathlib import Path

import msgspec

from untilgreen.engine import as_stop
from untilgreen.flows.cluster import part
from untilgreen.system import adopt_orphans, mask_text
from untilgreen.system.process import signals
from untilgreen.views.flow_terminal import FlowTerminal


def main(folder: Path) -> None:
    worker = os.getppid()
    assignment = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=part.Assignment)
    signals.install()
    adopt_orphans()
    # Progress lines go to a file that the worker relays. Only a fatal error goes to the original stderr.
    with open(os.dup(2), "w") as for_the_worker, open(folder / part.LINES, "ab") as lines:
        os.dup2(lines.fileno(), 2)
        try:
            part.do(assignment, folder, FlowTerminal(assignment.verbose), worker)
        except Exception as error:
            print(mask_text(as_stop(error).reason), file=for_the_worker)
            sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
