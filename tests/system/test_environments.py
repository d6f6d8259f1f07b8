"""The decisions behind a worktree's environment, at the functions."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from untilgreen.system.environments import copies, dependencies, editable, python, untracked, yarn
from untilgreen.system.environments.relocation import Relocation, interpreter_of

MOVE = Relocation({Path("/home/shop"): Path("/state/tree")})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("/home/shop/src\n", "/state/tree/src\n"),
        ('{"url": "file:///home/shop"}', '{"url": "file:///state/tree"}'),
        ("/home/shop-2/src /old/home/shop", "/home/shop-2/src /old/home/shop"),
        ("\0/home/shop", "\0/home/shop"),
    ],
)
def test_only_the_checkouts_own_path_is_relocated(before, after):
    assert MOVE.content(before.encode()) == after.encode()


def test_a_script_still_starts_from_a_folder_with_a_space(tmp_path):
    folder = tmp_path / "a tree"
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/python").symlink_to(sys.executable)
    script = tmp_path / "script"
    script.write_bytes(Relocation({Path("/home/shop"): folder}).content(b"#!/home/shop/bin/python\nprint('ran')\n"))
    script.chmod(0o755)
    assert interpreter_of(script.read_bytes()) == f"{folder}/bin/python"
    assert subprocess.check_output([script], text=True) == "ran\n"


def copied(source, target):
    copies.copy_packages(source, target, Relocation({source.parent: target.parent}), lambda: None)
    return target


def test_worktrees_share_a_package_but_not_what_an_installer_rewrites(inside):
    venv = inside.root / ".venv"
    site = "lib/python3.11/site-packages"
    inside.write(f".venv/{site}/big/code.py", "original")
    inside.write(f".venv/{site}/shop-1.dist-info/RECORD", f"{venv}/bin/shop,,\n")
    first, second = (copied(venv, inside.base / name / ".venv") for name in ("first", "second"))
    assert (first / site / "big/code.py").samefile(second / site / "big/code.py")
    assert not (first / site / "big/code.py").samefile(venv / site / "big/code.py")
    assert (first / site / "shop-1.dist-info/RECORD").read_text() == f"{first}/bin/shop,,\n"

    (first / site / "big/code.py").write_text("patched by an agent")
    third = copied(venv, inside.base / "third" / ".venv")
    assert (third / site / "big/code.py").read_text() == "original"


def test_links_to_the_project_follow_it_and_other_links_stay(inside):
    modules = inside.root / "node_modules"
    modules.mkdir()
    inside.write("packages/tide/index.js", "")
    (modules / "relative").symlink_to("../packages/tide")
    (modules / "absolute").symlink_to(inside.root / "packages/tide")
    (modules / "foreign").symlink_to("../../elsewhere")
    tree = inside.base / "deep" / "tree"
    copy = copied(modules, tree / "node_modules")
    targets = {link.name: link.resolve() for link in copy.iterdir()}
    own = tree / "packages/tide"
    assert targets == {"relative": own, "absolute": own, "foreign": inside.base / "elsewhere"}


def test_untracked_files_are_sorted_by_what_a_worktree_does_with_them(inside):
    inside.write(".gitignore", "local.ini\ndump\nbuild\n*.log\n")
    inside.commit()
    for name in ("local.ini", ".env", "run.log", "new.py", "node_modules/a/index.js", "venv/pyvenv.cfg"):
        inside.write(name, "")
    inside.write("build/CMakeCache.txt", f"SOURCE={inside.root}\n")
    os.truncate(inside.write("dump", ""), untracked.MOST_BYTES_EACH + 1)
    assert untracked.survey(inside.root) == untracked.Untracked(
        packages=["node_modules", "venv"], small=[".env", "local.ini"], large=["dump"], tied=["build"], new=["new.py"]
    )


def test_a_script_of_pipx_is_not_taken_for_one_of_the_environment(tmp_path):
    for name in ("own", "pipx"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "pyvenv.cfg").touch()
        (tmp_path / f"{name}.py").write_text(f"#!{tmp_path}/{name}/bin/python\n")
    own = python.Python(f"{tmp_path}/own/bin/python", f"{tmp_path}/own", [], [])
    assert python._runs_on(own, tmp_path / "own.py")
    assert not python._runs_on(own, tmp_path / "pipx.py")


def test_an_environment_that_was_pointed_at_a_worktree_is_pointed_back(tmp_path):
    (tmp_path / "shop.pth").write_text("/state/tree/src\n")
    editable.point_back([tmp_path], Path("/state/tree"), Path("/home/shop"))
    assert (tmp_path / "shop.pth").read_text() == "/home/shop/src\n"


def test_yarns_map_still_finds_the_global_cache(tmp_path):
    moved = tmp_path / "state/tree/.pnp.data.json"
    moved.parent.mkdir(parents=True)
    moved.write_text(json.dumps([{"packageLocation": "../cache/a.zip/"}, {"packageLocation": "./packages/tide/"}]))
    yarn.move_the_map(moved, tmp_path / "shop")
    assert json.loads(moved.read_text()) == [
        {"packageLocation": "../../cache/a.zip/"},
        {"packageLocation": "./packages/tide/"},
    ]


def test_only_the_dependencies_that_the_work_has_added_are_installed(tmp_path):
    for name, requirements in {"checkout": "old==1\n", "tree": "old==1\nnew>=2  # why\n"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "requirements.txt").write_text(requirements)
    original = tmp_path / "checkout"
    assert dependencies.catching_up(original, original, ".venv") == []
    assert dependencies.catching_up(tmp_path / "tree", original, ".venv") == [
        ".venv/bin/python -m pip install 'new>=2'"
    ]
