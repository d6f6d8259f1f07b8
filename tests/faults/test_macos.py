"""A Mac's disk, by simulation on Linux. Its processes are in tests/system/test_families.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.checks.shops import stock
from tests.faults.scenes import FIX, once
from tests.flows.building import files_on
from untilgreen.system import Checkout


@pytest.fixture(scope="module")
def preloaded(tmp_path_factory):
    if sys.platform == "darwin":
        return {}
    if not shutil.which("cc"):
        pytest.skip("the simulation needs a C compiler")
    library = tmp_path_factory.mktemp("library") / "ignore_case.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("ignore_case.c")], check=True)
    return {"LD_PRELOAD": str(library)}


@pytest.fixture
def mac(shop, preloaded):
    stock(shop, {"tests/test_Calc.py": "one\n", "Notes.md": "notes\n", "Docs/index.md": "index\n"})
    shop.git("config", "core.ignorecase", "true")
    shop.env.update(preloaded, IGNORE_CASE_IN=str(shop.base))
    assert shop.run("cat", "NOTES.MD").out == "notes\n"
    return shop


@pytest.mark.parametrize("check", ["cat tests/* && ./verificar.sh", "cat tests/test_calc.py && ./verificar.sh"])
def test_a_test_that_is_renamed_only_in_case_is_neither_lost_nor_a_cheat(mac, check):
    ran = once(mac, f"git mv tests/test_Calc.py tests/test_calc.py; {FIX}", "--until", check)
    assert (ran.ending, os.listdir(mac.root / "tests")) == ((0, "verified", 1), ["test_calc.py"])


RENAME = f"git mv Notes.md notes.md; git mv Docs moved; git mv moved docs; {FIX}"


def test_no_commit_is_made_that_would_keep_the_old_spelling(mac):
    ran = once(mac, RENAME, "--commit")
    assert ran.json["commit"] is None and "Notes.md changed only in case" in ran.json["commit_note"]


def test_a_branch_holds_only_the_new_spelling(mac):
    held = files_on(mac, once(mac, RENAME, "--worktree").json["branch"])
    assert {path for path in held if path.endswith(".md")} == {"notes.md", "docs/index.md"}


def test_finders_own_files_are_no_edit(shop):
    stock(shop, {"tests/price": "121\n"})
    ran = once(shop, f"touch tests/.DS_Store; {FIX}", "--protect", "tests/**")
    assert (ran.ending, ran.json["files_changed"]) == ((0, "verified", 1), ["price"])


def test_the_store_composes_names_as_a_macs_repositories_do(inside):
    store = Checkout(inside.root).snapshots.store
    assert inside.git("--git-dir", store, "config", "core.precomposeunicode") == "true"
