"""loop.toml, prompt files and mistyped commands."""

import re

import pytest

from tests.support import LOOP, ROOT

TOML = '# mañana\n\nUntil = "test -f done"\nMAX = 3\nmax_wait = "1M"\nmode = "Reset"\nprompt = """añade\nel IVA"""\n'
SAVED_AS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n"), ("utf-32", "\r\n")]


def settings(project, *args, **options):
    ran = project.loop(*args, "--dry-run", "--json", **options)
    assert ran.code == 0, ran
    return ran.json["settings"]


@pytest.mark.parametrize(("encoding", "newline"), SAVED_AS)
def test_files_read_the_same_however_they_were_saved(project, encoding, newline):
    project.write("loop.toml", TOML.replace("\n", newline).encode(encoding))
    project.write("task.md", f"año €{newline}dos{newline}  {newline}".encode(encoding))
    found = settings(project)
    assert [found[key] for key in ("until", "max", "max_wait", "mode", "prompt")] == [
        ["test -f done"],
        3,
        60,
        "reset",
        "añade\nel IVA",
    ]
    assert settings(project, "--prompt-file", "task.md")["prompt"] == "año €\ndos"


def test_a_flag_beats_the_file_which_beats_the_default(project):
    project.write("loop.toml", 'max = 3\nstuck = 5\nuntil = ["a", "b"]\nprotect = "x"\nreview = true\n')
    project.write("sub/file", "")
    found = settings(project, "--max", "4", "--until", "c", "--protect", "y", "--no-review", "-C", "sub")
    assert [found[key] for key in ("max", "stuck", "until", "protect", "review")] == [4, 5, ["c"], ["x", "y"], False]
    assert (found["round_timeout"], found["max_wait"]) == (1800, 21600)
    assert settings(project, env={"CI": "true"})["max_wait"] == 600
    assert not project.state.exists()


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("maxx = 3", ["loop.toml", "maxx", "Did you mean max?"]),
        ('max = "tres"', ["loop.toml: max", "whole number"]),
        ("until = 3", ["until", "some text"]),
        ('holdout = "x"', ["holdout cannot be set in a file"]),
        ("until = ./verificar.sh", ["loop.toml, line 1", "double quotes"]),
        ("stuck = 1\nmax\u00a0= 3", ["line 2", "Column 4 holds an invisible character"]),
        ("```toml\nmax = 3\n```", ["Markdown fence"]),
        ("max = 1\nMax = 2", ["given twice"]),
        ('[ticket.a]\ncriterion.A1 = "true"', ["ticket a", "Did you mean criteria?"]),
        ('[ticket.a]\ncriteria.A1 = "true"\nneeds = ["b"]', ["needs b, which is no ticket"]),
        ("[loop]\nmax = 3", ["unknown key loop"]),
    ],
)
def test_a_bad_file_names_the_file_the_key_and_the_cure(project, toml, said):
    project.write("loop.toml", toml)
    ran = project.loop("--json")
    assert ran.ending == (2, "usage_error", 0), ran
    assert all(part in ran.err for part in said), ran


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["stauts"], "Did you mean status?"),
        (["fix", "the", "bug"], "in quotes"),
        (["--prompt-file", "big.md"], "larger than 2 MB"),
        (["--prompt-file", "/dev/zero"], "larger than 2 MB"),
        (["--prompt-file", "picture.png"], "UTF-8"),
        (["--prompt-file", "missing.md"], "Cannot read"),
        (["--prompt-file", "-"], "is empty"),
        (["--agent", "claud"], "Did you mean claude?"),
        (["--until", ""], "some text"),
        (["--until", "--max", "3"], "needs a value"),
        (["-C", "nowhere"], "Cannot start in nowhere"),
        (["status"], "No run has been recorded"),
        (["resume", "../x"], "There is no run"),
        (["goal"], "needs its objective"),
    ],
)
def test_bad_usage_is_exit_2_with_a_cure(project, args, said):
    project.write("big.md", "x" * (2 * 2**20 + 1))
    project.write("picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))
    ran = project.loop(*args)
    assert ran.code == 2, ran
    assert said in ran.err, ran
    assert ran.out == "", ran


def test_a_one_word_prompt_needs_run(project):
    assert settings(project, "run", "refactor")["prompt"] == "refactor"


def test_the_overview_gives_each_command_a_line(project):
    from untilgreen.cli.main import COMMANDS

    lines = project.loop("--help").out.splitlines()
    assert max(map(len, lines)) <= 80
    described = [line.split()[0] for line in lines if re.fullmatch(r"  [a-z]+ {2,}[A-Z].+", line)]
    assert sorted(described) == sorted(COMMANDS)
    assert all(project.loop(command, "--help").out.startswith("loop ") for command in COMMANDS)


def test_the_help_of_a_run_has_each_option_in_one_group_and_the_everyday_options_first(project):
    from untilgreen.cli.help import OPTION_GROUPS
    from untilgreen.core.options.parser import RUN_OPTIONS

    in_groups = [name for names in OPTION_GROUPS.values() for name in names]
    assert sorted(in_groups) == sorted(option.name for option in RUN_OPTIONS)
    shown = project.loop("run", "--help").out
    assert re.findall(r"^  --([a-z-]+)", shown, re.M) == in_groups
    assert max(map(len, shown.splitlines())) <= 80


def test_a_bug_is_one_line_and_a_log(project):
    project.write("bug/sitecustomize.py", "import select\nselect.select = None\n")
    ran = project.loop(*project.scripted("true"), env={"PYTHONPATH": str(project.root / "bug")})
    log = ran.json["reason"].rpartition(" ")[2]
    assert ran.ending == (70, "internal_error", 0)
    assert "Traceback" in (project.base / log).read_text()


def test_a_subfolder_with_no_check_is_pointed_to_the_roots(project):
    project.write("pkg/a", "")
    ran = project.loop("--agent-cmd", "true", cwd="pkg")
    assert ran.code == 2
    assert "Start there (-C ..)" in ran.err
    assert project.loop("-C", "..", *project.scripted("touch done"), cwd="pkg").code == 0


def test_a_lone_dash_reads_the_task_from_stdin(project):
    assert settings(project, "-", stdin="add CSV export\n")["prompt"] == "add CSV export"


def test_an_option_of_another_command_is_not_taken_for_a_typo(project):
    assert "--commit does not go with this command" in project.loop("resume", "--commit").err


def test_the_shell_loop_says_what_it_cannot_do(project):
    project.model("pi", [{"text": "Done."}])
    project.write("loop.toml", "worktree = true\nmax = 1\n")
    assert "Use: loop status" in project.run(ROOT / "loop.sh", "status").err
    assert "this run works in your checkout" in project.run(ROOT / "loop.sh").err


def test_closed_streams_do_not_end_a_run(project):
    assert project.run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", LOOP, *project.scripted("touch done")).code == 0
    assert project.loop("status", "--json").ending == (0, "verified", 1)


def test_the_agents_arguments_add_up_however_they_are_given(project):
    ran = project.loop("--dry-run", "--json", "--agent-args=--one", "--", "--two")
    assert ran.json["settings"]["agent_args"] == ["--one", "--two"]


@pytest.mark.parametrize("key", ["until", "while", "minimize"])
def test_a_command_of_the_file_is_not_run_in_another_folder(project, key):
    project.write("loop.toml", f'{key} = "pytest"\n')
    project.write("web/verificar.sh", "#!/bin/sh\n")
    refused = project.loop("--dry-run", cwd="web")
    assert refused.code == 2
    assert "-C .." in refused.err
    assert settings(project, f"--{key}", "true", cwd="web")[key] in (["true"], "true")


def test_a_file_in_an_unknown_encoding_is_refused_and_utf_8_needs_no_word(project):
    project.write("task.md", "Добавь экспорт в CSV, пожалуйста".encode("cp1251"))
    refused = project.loop("--prompt-file", "task.md", "--dry-run")
    assert refused.code == 2
    assert "Save it as UTF-8" in refused.err
    project.write("task.md", "Добавь экспорт".encode("utf-8-sig"))
    assert project.loop("--prompt-file", "task.md", "--dry-run").err == ""
