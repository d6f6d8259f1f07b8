"""A run says what happened, names the right path and the cure, and tells no secret."""

import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.checks.shops import stock
from tests.faults.scenes import FIX, as_a_user, once
from tests.support import LOOP, finish, pid_in, wait_for
from untilgreen.core import Reply, Settings
from untilgreen.engine import Context, Plan, as_stop, loop, starting
from untilgreen.system.git.commands import GitError


@pytest.mark.parametrize("command", [["--commit"], ["--worktree"], ["tasks"]])
def test_another_users_repository_is_refused_with_gits_cure(shop, command):
    stock(shop, {"loop.toml": '[ticket.tax]\nprompt = "Add tax."\ncriteria.A = "grep -q 121 price"\n'})
    ran = shop.loop(*command, *shop.scripted(FIX), env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    assert (ran.code, shop.calls()) == (2, []) and f"safe.directory {shop.root}" in ran.err


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
@pytest.mark.parametrize("folder", ["state", "project", "state/runs", "state/work*", "state/logs"])
def test_a_deleted_folder_is_no_bug(shop, folder, flags):
    ran = once(shop, f'cd "{shop.base}" && rm -rf {folder}', *flags)
    assert ran.code in (1, 3) and "bug" not in ran.text, ran
    assert ran.code == 1 or str(shop.base / folder.partition("/")[0]) in ran.json["reason"]


def test_a_deleted_workspace_comes_back_with_the_command_that_is_named(shop):
    cure = once(shop, f'rm -rf "{shop.root}"').json["reason"].partition(": loop ")[2]
    assert shop.loop(*cure.split(), cwd=shop.base).code == 0
    assert shop.read("price") == "100\n"


@as_a_user
def test_a_state_folder_that_cannot_be_written_is_named(shop):
    shop.state.mkdir(0o500)
    ran = once(shop, FIX)
    assert ran.code == 2 and f"Cannot write to {shop.state}" in ran.err and "LOOP_STATE_DIR" in ran.err


@pytest.mark.parametrize("full", ["root", "state"])
@pytest.mark.parametrize(
    "error",
    [OSError(code, os.strerror(code)) for code in (errno.ENOSPC, errno.EDQUOT)] + [GitError("Out of diskspace")],
)
def test_the_disk_that_is_full_is_the_one_named(inside, monkeypatch, full, error):
    inside.state.mkdir()
    folder = getattr(inside, full)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0 if Path(path) == folder else 10**9))
    stop = as_stop(error, inside.state, inside.root)
    assert stop.outcome == "blocked" and stop.reason.startswith(f"Cannot write {folder}: ")


def all_that_is_shown(project, ran):
    reports = [project.loop("report", "--format", form) for form in ("md", "html", "json")]
    assert [report.code for report in reports] == [0, 0, 0]
    pages = [path.read_text() for path in project.root.glob("*.html")]
    return "".join([ran.text, *pages, *(report.text for report in reports)])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n"])
def test_no_line_of_a_key_is_in_a_report(shop, line_end):
    shop.env["DEPLOY_KEY"] = line_end.join(["-----BEGIN-----", "firstsecretline", "secondsecretline", "-----END-----"])
    ran = once(shop, 'printf %b "$DEPLOY_KEY" | tee key.pem', "--until", "sed 's/^/> /' key.pem; false")
    shown = all_that_is_shown(shop, ran)
    assert "masked:DEPLOY_KEY" in shown and "secretline" not in shown


@pytest.mark.parametrize(("name", "work"), [(".env", "rm .env"), ("conf/my keys", "echo TAX=21 >>conf/my*")])
def test_a_protected_ignored_file_is_in_no_report(shop, name, work):
    stock(shop, {".gitignore": ".env\nconf/\n", name: "PASSWORD=hunter2\n"})
    ran = shop.loop("--protect", name, *shop.scripted(work, FIX))
    assert ran.json["files_changed"] == ["price"] and "hunter2" not in all_that_is_shown(shop, ran)


def test_the_stop_names_a_tool_that_was_denied_in_round_1_only(inside):
    opened = starting.start(Plan(Settings(until=("false",)), inside.root), Context())
    replies = [Reply("ok", "I may not.", denied="Bash was denied.")]
    while loop.next_round(opened):
        opened.end_round(replies.pop() if replies else Reply("ok", "As I said."))
    assert opened.state.stop.outcome == "stuck" and "Bash was denied." in opened.state.stop.reason


@pytest.mark.parametrize("work", ["echo quota used up", "echo quota used up >&2"])
def test_the_stop_quotes_a_program_that_did_nothing_and_exited_0(shop, work):
    ran = shop.loop(*shop.scripted(work))
    assert ran.code == 3 and "quota used up" in ran.json["reason"]


@pytest.mark.parametrize("command", ["run", "tasks"])
def test_a_long_round_gives_signs_of_life_in_a_pipe(shop, clock, command):
    stock(shop, {"loop.toml": '[ticket.tax]\nprompt = "Add tax."\ncriteria.A = "grep -q 121 price"\n'})
    said = shop.write("../said", "")
    agent = shop.scripted(f"echo $$ >{shop.base}/pid; until [ -f {shop.base}/go ]; do sleep 0.05; done; {FIX}")
    process = shop.start("sh", "-c", '"$@" 2>&1 | cat >../said', "sh", LOOP, command, *agent)
    pid_in(shop.base / "pid")
    clock.jump()
    wait_for(lambda: "still going" in said.read_text())
    clock.jump()
    wait_for(lambda: said.read_text().count("still going") >= 2)
    shop.write("../go", "")
    finish(process)
    assert shop.loop("status", "--json").json["outcome"] == "verified"


def test_a_total_is_marked_partial_after_a_kill_in_mid_round(shop):
    waiting = f"echo $$ >{shop.base}/pid; exec sleep 60"
    shop.model("pi", [{"shell": waiting}, {"shell": FIX}, {"text": "Done."}])
    runner = shop.start(LOOP, "--agent", "pi", "--max-tokens", 10**6, "--writable", shop.base)
    pid_in(shop.base / "pid")
    runner.kill()
    runner.wait()
    ran = shop.loop("resume", "--json")
    assert ran.code == 0 and ran.json["usage"]["partial"] and "+ is a lower bound" in ran.err
