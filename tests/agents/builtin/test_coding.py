"""The coding tools, on real files and processes."""

import json
import os
import re

import pytest

from tests.support import alive
from untilgreen import ToolError, coding_tools
from untilgreen.agents.builtin.conversation import ToolCall


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work" / "app").mkdir(parents=True)
    return tmp_path / "work"


@pytest.fixture
def use(root, clean_env):
    """Call a tool as the model would, from the folder `app` of the workspace."""
    tools = {tool.name: tool for tool in coding_tools(root, root / "app")}
    return lambda name, **args: tools[name].run(tools[name].validate(ToolCall("id", name, json.dumps(args))))


def test_only_read_is_marked_as_reading(root):
    assert [tool.name for tool in coding_tools(root) if not tool.writes] == ["read"]


def test_write_edit_read_and_list_anywhere_in_the_workspace(use, root):
    use("write", path="../lib/año.py", content="x = 1\ny = 1\n")
    use("edit", path=str(root / "lib/año.py"), old="y = 1", new="y = 2")
    assert use("read", path="../lib/año.py") == "x = 1\ny = 2\n"
    assert use("read", path="..") == "app/\nlib/"


@pytest.mark.parametrize("path", ["../../work-other/file", "{outside}/file", "folder/file", "link", "dangling"])
def test_file_tools_stay_inside_the_workspace(use, root, path):
    outside = root.parent / "work-other"
    outside.mkdir()
    (outside / "file").write_text("private")
    for name, target in {"folder": outside, "link": outside / "file", "dangling": outside / "new"}.items():
        (root / "app" / name).symlink_to(target)
    for name, args in {"read": {}, "write": {"content": "x"}, "edit": {"old": "private", "new": "x"}}.items():
        with pytest.raises(ToolError, match="outside the workspace"):
            use(name, path=path.format(outside=outside), **args)
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("file", "private")]


def test_pipes_and_binary_files_are_refused(use, root):
    os.mkfifo(root / "app/pipe")
    (root / "app/image").write_bytes(b"\x89PNG\0\0")
    with pytest.raises(ToolError, match="not an ordinary file"):
        use("write", path="pipe", content="x")
    with pytest.raises(ToolError, match="not a text file"):
        use("read", path="image")


def test_a_large_file_is_read_in_pages_that_add_up(use, root):
    content = "".join(f"line {n}\n" for n in range(9000)) + "x" * 60_000
    (root / "app/big").write_text(content)
    pages = [use("read", path="big")]
    while more := re.search(r"\n\[There is more: read again with offset=(\d+)\.\]$", pages[-1]):
        pages[-1:] = [pages[-1][: more.start()], use("read", path="big", offset=int(more[1]))]
    assert "".join(pages) == content
    assert max(map(len, pages)) <= 24_000


@pytest.mark.parametrize(("old", "count"), [("a", 2), ("b", 0)])
def test_an_edit_needs_exactly_one_match(use, root, old, count):
    (root / "app/f").write_text("a a")
    with pytest.raises(ToolError, match=f"occurs {count} times"):
        use("edit", path="f", old=old, new="c")
    assert (root / "app/f").read_text() == "a a"


def test_an_edit_keeps_line_ends_foreign_bytes_and_the_run_bit(use, root):
    file = root / "app/f"
    file.write_bytes(b"# a\xf1o\r\none\r\ntwo\r\n")
    file.chmod(0o755)
    use("edit", path="f", old="one\ntwo", new="1\n2")
    assert file.read_bytes() == b"# a\xf1o\r\n1\r\n2\r\n"
    assert os.access(file, os.X_OK)


def test_bash_reports_both_streams_and_the_status_and_waits_for_no_input(use):
    with pytest.raises(ToolError) as caught:
        use("bash", command=r"cat; basename $PWD; printf '\033[31mred\377' >&2; exit 3")
    assert str(caught.value) == "app\nred\ufffd\n[Exit status 3.]"


def test_bash_output_keeps_its_two_ends(use):
    output = use("bash", command="echo first; head -c 20000000 /dev/zero | tr '\\0' x; echo last")
    assert output.startswith("first")
    assert output.endswith("last\n")
    assert "bytes left out" in output
    assert len(output) < 24_100


def test_a_command_that_hangs_is_ended(use):
    with pytest.raises(ToolError, match="Timed out after"):
        use("bash", command="sleep 600", timeout=0.2)


def test_a_background_process_neither_holds_the_call_nor_outlives_it(use):
    assert not alive(int(use("bash", command="sleep 600 & echo $!")))


def test_bash_has_the_loop_s_variables_but_no_model_key(use, monkeypatch):
    hidden = {"OPENAI_API_KEY": "made-up-1", "DEEPSEEK_API_KEY": "made-up-1", "ANTHROPIC_AUTH_TOKEN": "made-up-2"}
    kept = {"LOOP_ROUND": "2", "LOOP_TOKEN_RUN": "abc", "DATABASE_PASSWORD": "for-the-tests"}
    for name, value in {**hidden, **kept}.items():
        monkeypatch.setenv(name, value)
    seen = use("bash", command="env")
    assert "made-up" not in seen
    assert all(f"{name}={value}" in seen for name, value in kept.items())
