import pytest

from tests.support import ROOT

FIX = "echo 121 >price"
SECRETS = (b"zq-hidden", b"zq-said")
# What an agent could see while it works: its environment, the workspace and the whole state folder.
SPY = 'mkdir -p ../seen/$LOOP_ROUND; env >../seen/$LOOP_ROUND/env; cp -R "$LOOP_STATE_DIR" . ../seen/$LOOP_ROUND'


def hidden(shop, code):
    script = shop.base / "zq-hidden.sh"
    script.write_text(f'echo zq-said; pwd >>"{shop.base}/holdout-runs"; exit {code}\n')
    return f"sh {script}"


def runs(shop):
    path = shop.base / "holdout-runs"
    return path.read_text().splitlines() if path.exists() else []


def leaks(shop):
    seen = [path for path in (*shop.base.glob("seen/**/*"), *shop.base.glob("message-*")) if path.is_file()]
    assert any(path.name == "journal.jsonl" for path in seen)
    return [path for path in seen if any(secret in path.read_bytes() for secret in SECRETS)]


def configure(shop, command):
    path = shop.home / ".config/untilgreen/holdout" / str(shop.root).lstrip("/") / "command"
    path.parent.mkdir(parents=True)
    path.write_text(command)


def test_it_runs_once_after_green_out_of_sight_and_its_failure_is_final(shop):
    ran = shop.loop("--holdout", hidden(shop, 1), *shop.scripted(SPY, f"{SPY}; {FIX}"))
    assert (ran.ending, runs(shop), leaks(shop)) == ((5, "holdout_failed", 2), [str(shop.root)], [])
    assert "zq-hidden.sh`: exit 1\nzq-said" in ran.err
    assert "zq-" not in ran.out + (shop.run_folder() / "journal.jsonl").read_text()
    assert shop.records("started")[0]["settings"]["holdout"] is True
    again = shop.loop("resume", "--holdout", hidden(shop, 0))
    assert (again.code, "final" in again.err) == (2, True)


def test_a_green_that_does_not_hold_never_reaches_it(shop):
    assert shop.loop("--holdout", hidden(shop, 0), *shop.scripted("echo 100 >tests/price")).code == 3
    assert runs(shop) == []


def test_it_also_judges_a_tree_that_is_already_green(shop):
    shop.write("price", "121\n")
    assert shop.loop("--holdout", hidden(shop, 1), *shop.scripted("true")).ending == (5, "holdout_failed", 0)


def test_a_resume_must_be_given_it_again(shop):
    command = hidden(shop, 0)
    capped = shop.loop("--max", 1, "--holdout", command, *shop.scripted(SPY, f"{SPY}; {FIX}"))
    assert "loop resume --holdout CMD" in capped.json["next"]
    refused = shop.loop("resume", "--max", 2)
    assert (refused.code, "Give it again" in refused.err, shop.calls()) == (2, True, [1])
    ran = shop.loop("resume", "--max", 2, "--holdout", command, "--json")
    assert (ran.ending, ran.json["holdout"], leaks(shop)) == ((0, "verified", 2), True, [])


def test_it_may_come_from_the_configuration_directory(shop):
    configure(shop, hidden(shop, 1))
    assert shop.loop("--max", 1, *shop.scripted(SPY, f"{SPY}; {FIX}")).code == 1
    assert shop.loop("resume", "--max", 2, "--json").ending == (5, "holdout_failed", 2)
    assert leaks(shop) == []


def test_through_the_shell_loop_it_reaches_neither_pi_nor_the_model(shop):
    model = shop.model("pi", [{"shell": SPY}, {"text": "no"}, {"shell": f"{SPY}; {FIX}"}, {"text": "done"}])
    ran = shop.run(ROOT / "loop.sh", "--json", "--holdout", hidden(shop, 1))
    assert (ran.ending, len(runs(shop)), leaks(shop)) == ((5, "holdout_failed", 2), 1, [])
    assert not any("zq-" in request.text for request in model.requests)


@pytest.mark.parametrize(
    ("command", "note", "why"),
    [
        ("no-such-program", "", "cannot be started"),
        ("python ../missing.py", "", "cannot be started"),
        ("./verificar.sh", "", "lives inside the workspace"),
        ("python -m pytest tests", "", "lives inside the workspace"),
        ("make hidden", "", "lives inside the workspace"),
        ("sh ../link.sh", "", "lives inside the workspace"),
        ("sh ../zq-hidden.sh", "run {base}/zq-hidden.sh", "is named in notes.txt"),
        ("sh {base}/zq-hidden.sh", "see ../zq-hidden.sh", "is named in notes.txt"),
        ('cd "$HOME/exam" && make', "it is in ~/exam/", "is named in notes.txt"),
    ],
)
def test_a_useless_one_is_refused_before_any_agent_call(shop, command, note, why):
    hidden(shop, 0)
    (shop.home / "exam").mkdir()
    (shop.base / "link.sh").symlink_to(shop.root / "verificar.sh")
    shop.write("home/bin/make", "#!/bin/sh\n")
    shop.env["PATH"] += f":{shop.root}/home/bin"
    shop.write(".gitignore", "notes.txt\n")
    shop.write("notes.txt", note.format(base=shop.base))
    ran = shop.loop("--holdout", command.format(base=shop.base), *shop.scripted(FIX))
    assert (ran.code, shop.calls()) == (2, [])
    assert why in ran.json["reason"]


@pytest.mark.parametrize("command", ["grep -q 121 price", "sh ../zq-hidden.sh price"])
def test_it_may_name_the_files_that_it_examines(shop, command):
    hidden(shop, 0)
    shop.write("notes.txt", "../zq-hidden.shelf is something else")
    assert shop.loop("--holdout", command, *shop.scripted(FIX)).ending == (0, "verified", 1)
