"""Parsing shell text, and what is concluded from it."""

import pytest

from untilgreen.engine.entries.refusals import runs_git_commit
from untilgreen.judge.check.shell_analysis import holds_output_back
from untilgreen.judge.files import frozen
from untilgreen.system import named_paths, simple_commands, why_unstartable
from untilgreen.system.shell_syntax import parse


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("a # b; c\nd", [["a"], ["d"]]),
        ("# it's a comment\na x#y", [["a", "x#y"]]),
        ("a ';' \"|\" \\& 'x'\"y\"z $'1\\n'", [["a", ";", "|", "&", "xyz", "1\n"]]),
        ("a \\\n  b c\\\nd", [["a", "b", "cd"]]),
        ("A=1 a 2>&1 >log b", [["a", "b"]]),
        ("a <<E\nit's; b\nE\nc", [["a"], ["c"]]),
        ("a <<E | b && c\n$(d)\nE", [["a"], ["b"], ["d"], ["c"]]),
        ("a <<'E'\n$(b)\nE", [["a"]]),
        ('a "$(b "c d")" `e` <(f)', [["a", '$(b "c d")', "`e`", "<(f)"], ["b", "c d"], ["e"], ["f"]]),
        ("a '$(b)'", [["a", "$(b)"]]),
        ("f() { a; }; if b; then c; else d; fi", [["f"], ["a"], ["b"], ["c"], ["d"]]),
        ("case $x in a|b) c;; *) d;; esac", [["$x", "a", "b", "*"], ["c"], ["d"]]),
        ("[ -f año ] && export A='b c'", [["[", "-f", "año", "]"], ["export", "A=b c"]]),
        ("a | b | c # note\nd && e\nf >g", [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]]),
        ("a\n\\b c", [["a"], ["b", "c"]]),
        ("a {1..\U0010ffff}", [["a", "{1..\U0010ffff}"]]),
    ],
)
def test_commands_and_their_words(text, commands):
    assert parse(text).is_exact
    assert simple_commands(text) == commands


def test_operators_and_redirections_bind_as_in_the_shell():
    first, second, third = parse("A=$(x) a | b 2>err && ! c | d >>log || e &").pipelines
    assert [len(pipeline.stages) for pipeline in (first, second, third)] == [2, 2, 1]
    assert [pipeline.followed_by for pipeline in (first, second, third)] == ["&&", "||", "&"]
    assert (first.negated, second.negated) == (False, True)
    assert first.stages[0].assignments == [("A", "$(x)")]
    assert first.stages[0].substitutions[0].variable == "A"
    assert [stage.redirections for stage in first.stages] == [[], [("2", ">", "err")]]
    assert [stage.redirections for stage in second.stages] == [[], [("", ">>", "log")]]


UNREADABLE = {
    "open quote": "echo 'open; ./needle",
    "open if": "if true; then ./needle",
    "backticks in a here-document": "cat <<E\n`./needle`\nE",
    "backticks side by side": "echo `a` `./needle`",
    "nested backticks": "echo `echo \\`./needle\\``",
    "timed group": "time { ./needle; }",
    "long delimiter": f"cat <<{'E' * 1015}\n{'E' * 1015}\n./needle",
    "deep": "$(" * 5000 + "./needle" + ")" * 5000,
    "deep and open": "(" * 20_000 + "./needle",
    "huge": "true\n" * 50_000 + "./needle",
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_text_that_cannot_be_parsed_still_shows_its_commands(name):
    script = parse(UNREADABLE[name])
    assert not script.is_exact
    assert ["./needle"] in [command.words for command in script.commands()]


def test_a_long_chain_is_not_deep():
    script = parse("a && " * 3000 + "b")
    assert script.is_exact
    assert len(script.pipelines) == 3001


@pytest.mark.parametrize(
    ("line", "run"),
    [
        ("# don't skip\n./a.sh", ["a.sh"]),
        ("./a.sh # ; ./b.sh", ["a.sh"]),
        ("true && \\\n./a.sh", ["a.sh"]),
        ("cat <<E\n./b.sh\nE\n./a.sh", ["a.sh"]),
        ('out="$(./a.sh)"; out=`./b.sh`', ["a.sh", "b.sh"]),
        ('test "$(./product.sh)" = hello', []),
        ("(cd sub && ./a.sh) && ./b.sh", ["sub/a.sh", "b.sh"]),
        ("while ./a.sh; do ./b.sh; done", ["a.sh", "b.sh"]),
        ("./a.sh 'open", ["a.sh"]),
    ],
)
def test_the_scripts_that_a_line_runs(tmp_path, line, run):
    programs = [path for path, is_run in named_paths(line, tmp_path) if is_run]
    assert [path for path in programs if path.is_relative_to(tmp_path)] == [tmp_path / name for name in run]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("# don't\n./missing", "there is no file"),
        ("(A=1; ./missing)", "there is no file"),
        ("if true; then", "the shell cannot read it"),
        ("A=1; PATH=/elsewhere; missing-program", None),
        ("f() { true; }; f", None),
        ("time { true; }", None),
    ],
)
def test_why_a_line_cannot_start(tmp_path, line, problem):
    said = why_unstartable(line, tmp_path)
    assert problem in said if problem else said is None


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ('out="$(cd $(pwd) && pytest)"', True),
        ("{ pytest; } >log", True),
        ("sh -c 'pytest &>log'", True),
        ("pytest -k 'a > b' # >log", False),
        ("pytest 2>log >/dev/null", False),
    ],
)
def test_output_that_is_held_back(tmp_path, line, holds):
    assert holds_output_back(line, tmp_path) is holds


def test_a_measure_freezes_neither_its_output_nor_what_a_comment_names(tmp_path):
    for name in ("bench.py", "score.js", "perf.py"):
        (tmp_path / name).touch()
    assert set(frozen.measuring_files("cat bench.py >'score.js' # perf.py", tmp_path, tmp_path)) == {"bench.py"}


@pytest.mark.parametrize(
    ("line", "commits"),
    [
        ("git -c user.name='A B' commit -m x", True),
        ("git add . && git \\\n commit", True),
        ('echo "$(git commit -m x)"', True),
        ("sh -c 'cd a;git commit'", True),
        ("bash <<E\ngit commit\nE", True),
        ("git commit -m \"$(cat <<'E'\nit's done\nE\n)\"", True),
        ("git commit -m 'open", True),
        ("git status # then git commit", False),
        ("cat >notes <<E\ngit commit\nE", False),
        ("git log --grep commit", False),
    ],
)
def test_commits(line, commits):
    assert runs_git_commit(line) is commits
