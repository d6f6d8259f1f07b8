"""Measure every figure against its baseline: .venv/bin/python -m benchmarks [GROUP ...]. Exits 1 on a miss."""

import importlib
import sys

GROUPS = (
    "checks",
    "rounds",
    "starts",
    "agents",
    "tokens",
    "flows",
    "worktrees",
    "names",
    "following",
    "sandbox",
    "noise",
)

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"Unknown group {unknown.pop()}. There are: {', '.join(GROUPS)}.")
missed = False
for group in sys.argv[1:] or GROUPS:
    for figure in importlib.import_module(f"benchmarks.{group}").figures():
        print(figure, flush=True)
        missed = missed or not figure.holds
sys.exit(missed)
