"""Reading what git prints for a change."""

import pytest

from untilgreen.core import LoopError
from untilgreen.system.git import diffs
from untilgreen.system.git.commands import git

ODD_PATHS = ["plain.py", "with space.py", "año.py", 'quo"te.py', "tab\t.py", "new\nline.py", "x b/y.py", "back\\.py"]


@pytest.fixture
def diff_after(tmp_path):
    """Gives a function that writes files, deletes those set to None, and returns git's diff since its last call."""
    git(tmp_path, "init", "-q")

    def write_and_compare(files, *options):
        before = git(tmp_path, "write-tree").decode().strip()
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content)
        git(tmp_path, "-c", "core.autocrlf=false", "add", "-A")
        return git(tmp_path, "diff-index", "--cached", "-p", *options, before).decode()

    return write_and_compare


@pytest.mark.parametrize("content", [b"x\n", b"", b"\0binary"])
def test_paths_are_read_as_they_are_on_disk(diff_after, content):
    added = diff_after(dict.fromkeys(ODD_PATHS, content))
    deleted = diff_after(dict.fromkeys(ODD_PATHS))
    for diff in (added, deleted):
        files = diffs.by_file(diff)
        assert [file.path for file in files] == sorted(ODD_PATHS)
        assert "".join(file.text for file in files) == diff
        assert {len(file.hunks()) for file in files} == {content.count(b"\n")}


def test_a_renamed_file_has_its_new_path(diff_after):
    diff_after({"old.py": b"same\n"})
    diff = diff_after({"old.py": None, "más nuevo.py": b"same\n"}, "-M")
    assert [file.path for file in diffs.by_file(diff)] == ["más nuevo.py"]


def test_content_is_never_taken_for_a_header_or_a_line_break(diff_after):
    diff_after({"a": b"kept\n-- a/old"})
    diff = diff_after({"a": b"kept\n++ b/new\ndiff --git a/x b/x\n@@ -1 +1 @@\ncrlf\r\nform\ffeed\rreturn\nlast"})
    [file] = diffs.by_file(diff)
    added = ["++ b/new", "diff --git a/x b/x", "@@ -1 +1 @@", "crlf", "form\ffeed\rreturn", "last"]
    lines = [(" ", "kept"), ("-", "-- a/old"), *(("+", text) for text in added)]
    assert file.hunks() == [(1, tuple(lines))]


def test_the_content_of_a_binary_file_can_be_left_out(diff_after):
    binary, text = diffs.by_file(diff_after({"a": b"\0", "b": b"GIT binary patch\n"}, "--binary"))
    assert binary.without_binary_patch("(left out)").endswith("\n(left out)\n")
    assert "literal" not in binary.without_binary_patch("(left out)")
    assert text.without_binary_patch("(left out)") == text.text


def test_a_clipped_diff_can_be_split_but_its_last_hunk_cannot_be_read(diff_after):
    diff = "A note.\n" + diff_after({"año": b"1\n2\n3\n"})
    for length in range(len(diff)):
        assert "".join(file.text for file in diffs.by_file(diff[:length])) == diff[:length]
    note, clipped = diffs.by_file(diff.removesuffix("+3\n"))
    assert (note.path, note.hunks()) == ("", [])
    with pytest.raises(LoopError, match="año"):
        clipped.hunks()
