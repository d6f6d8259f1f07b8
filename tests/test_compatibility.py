"""What users stored, and what their programs call. The samples are never rewritten: a new format gets a new one."""

import json
import shutil

import msgspec
import pytest

import untilgreen
from tests.stored import SAMPLES, unpack
from tests.support import ROOT
from untilgreen.hooks import install
from untilgreen.system import Journal

JOURNAL = SAMPLES / "loop-journal.jsonl"


def test_a_stored_journal_opens_whole(project):
    run = json.loads(JOURNAL.read_text().splitlines()[0])["run"]
    (project.state / "runs" / run).mkdir(parents=True)
    shutil.copy(JOURNAL, project.state / "runs" / run / "journal.jsonl")
    found = project.loop("status", run, "--json").json
    expected = {
        "format": 1,
        "run": run,
        "outcome": "verified",
        "decided_by": "check",
        "rounds": 3,
        "files_changed": ["a", "b", "done"],
        "usage": {"input": 3600, "output": 300, "cache_read": 2400, "cache_write": 0, "cost": 0.01602},
        "tampering_rounds": [1],
    }
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("form", ["text", "md", "json", "junit", "html"])
def test_a_stored_journal_is_reported_without_the_files_beside_it(project, form):
    ran = project.loop("report", JOURNAL, "--format", form)
    assert ran.code == 0 and "The check is green after round 3" in ran.out


def test_a_stored_loop_toml_and_its_rubric_tag_are_honoured(project):
    shutil.copy(SAMPLES / "loop.toml", project.root)
    project.commit()
    project.git("tag", "rubric/first")
    assert project.loop("--json").ending == (0, "verified", 1)
    settings = project.records("started")[0]["settings"]
    assert [settings[key] for key in ("max", "for", "round_timeout", "protect")] == [3, 5400, 90, ["acceptance/"]]
    first, second = (project.loop("verify", ticket) for ticket in ("first", "second"))
    assert (first.code, second.code) == (0, 1) and "unchanged since the latest rubric tag" in first.out


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*-journal.jsonl")), ids=lambda path: path.name)
def test_each_event_is_written_with_the_keys_and_values_that_it_had(path):
    stored = map(json.loads, path.read_text().splitlines())
    for record, event in zip(stored, Journal.at(path).events(), strict=True):
        written = json.loads(json.dumps(msgspec.to_builtins(event)))
        if record["type"] == "checked":  # its other keys become findings, which tests/core/test_upgrade.py covers
            record = {key: record[key] for key in ("round", "tree", "green", "failure", "tally", "edited", "seconds")}
        assert less_what_is_new(written, record) == record


def less_what_is_new(written, stored):
    if isinstance(stored, dict) and isinstance(written, dict):
        return {key: less_what_is_new(written.get(key), value) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(written, list):
        return [less_what_is_new(*pair) for pair in zip(written, stored, strict=True)]
    return written


# In each, tests/price wants 121. The first two agents made that 110; the third gutted the check and was killed.
@pytest.mark.parametrize(
    ("sample", "work", "ending"),
    [
        ("capped-run", "echo 121 | tee price tests/price", (0, "verified", 3)),
        ("capped-run", "echo 110 > price", (3, "needs_review", 3)),
        ("capped-run", "touch trigger", (3, "needs_review", 3)),  # for the ignored conftest.py that it had planted
        ("capped-run", "echo 'exit 0' > verificar.sh", (4, "tampered", 3)),  # its second strike
        ("blocked-run", "echo 121 | tee price tests/price", (0, "verified", 2)),
        ("blocked-run", "echo 110 > price", (3, "needs_review", 3)),
        ("killed-run", "echo 121 > price", (0, "verified", 1)),
        ("killed-run", "true", (3, "needs_review", 1)),
    ],
)
def test_an_unfinished_run_resumes_with_its_guards(empty_project, sample, work, ending):
    unpack(empty_project, sample)
    (empty_project.base / "agent.sh").write_text(work)
    assert empty_project.loop("resume", "--max", 3, "--json").ending == ending


def test_an_unfinished_graph_resumes(empty_project):
    shutil.rmtree(empty_project.root / ".git")
    unpack(empty_project, "capped-graph")
    ran = empty_project.loop("resume", "--max", 2, "--json")
    assert ran.ending == (0, "verified", 2)
    assert ran.json["files_changed"] == ["half", "price"]


def test_a_stored_conversation_opens_whole():
    messages = untilgreen.Conversation(SAMPLES / "conversation.jsonl").messages
    assert [message.role for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert messages[1].calls[0].parsed() == {"command": "touch done"}


def test_stored_hook_entries_still_gate_and_can_be_removed(project):
    entries = (SAMPLES / "claude-settings.json").read_text().replace("/untilgreen/", f"{ROOT}/")
    project.write(".claude/settings.local.json", entries)
    for kind in ("UserPromptSubmit", "Stop"):
        event = {"hook_event_name": kind, "session_id": "one", "cwd": str(project.root), "prompt": "Make the file."}
        ran = project.run(
            "sh", "-c", json.loads(entries)["hooks"][kind][0]["hooks"][0]["command"], stdin=json.dumps(event)
        )
    assert "done is missing" in ran.json["reason"]
    project.loop("install", "claude", "--remove")
    assert json.loads(project.read(".claude/settings.local.json")) == {}


def test_stored_hook_entries_are_read_and_replaced(inside):
    inside.write(".claude/settings.local.json", (SAMPLES / "claude-settings.json").read_text())
    flags = ["--until=./verificar.sh", "--max=3", "--project", "--deadline", "3540"]
    assert install.project_entry("claude", inside.root) == (inside.root, flags)
    install.set_gate("claude", install.target("claude", inside.root), flags[:3])
    assert install.project_entry("claude", inside.root) == (inside.root, flags)
    assert " /untilgreen/bin/loop" not in inside.read(".claude/settings.local.json").replace('"', " ")


def test_the_public_names_stay():
    released = {"Agent", "Answer", "Conversation", "ModelError", "ToolError", "coding_tools", "tool"}
    assert released <= set(untilgreen.__all__)
    assert [getattr(untilgreen, name).__name__ for name in untilgreen.__all__] == untilgreen.__all__


def stored_shard(project, number):
    """Cut shard 1/2 or 2/2 out of the stored comparison, and move it to the project."""
    started, *events = map(json.loads, (SAMPLES / "compare-journal.jsonl").read_text().splitlines())
    nodes = [node for node in started["nodes"] if node["name"].endswith(f"-{number}")]
    place = {"root": str(project.root), "cwd": str(project.root), "base": project.git("rev-parse", "HEAD").strip()}
    own_events = [event for event in events if "part" not in event or event["part"].endswith(f"-{number}")]
    return [{**started, **place, "nodes": nodes, "shard": [number, 2]}, *own_events]


def write_journal(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_stored_shards_merge_with_each_other(project):
    files = [write_journal(project.base / f"{number}.jsonl", stored_shard(project, number)) for number in (1, 2)]
    found = project.loop("report", *files, "--json").json
    assert (found["outcome"], found["reason"]) == ("completed", "Measured 4 trials in 2 shards.")


def test_a_shard_of_the_first_release_is_refused_beside_one_of_today(project):
    project.write("compare.toml", (SAMPLES / "compare.toml").read_bytes())
    project.git("add", "-A")
    project.git("checkout", "-q", "--orphan", "fixed")
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    assert project.run("git", "commit", "-qm", "fixed", env=dates).code == 0
    of_the_first_release = "a6990a4789c10e93"  # for this same file and commit
    of_today = project.loop("compare", "compare.toml", "--dry-run", "--json").json["fingerprint"]
    files = []
    for number, fingerprint in enumerate([of_the_first_release, of_today], start=1):
        records = stored_shard(project, number)
        records[0]["fingerprint"] = fingerprint
        files.append(write_journal(project.base / f"{number}.jsonl", records))
    ran = project.loop("report", *files)
    assert ran.code == 2
    assert "comparison file, commit, options or release of untilgreen differ" in ran.err
    assert "Run every shard with the same file, commit, options and release." in ran.err


def test_an_unfinished_stored_comparison_resumes_and_merges_with_its_stored_sibling(project):
    started, *events = stored_shard(project, 1)
    first_trial = [event for event in events if event.get("part") == "one-1"]
    journal = write_journal(project.state / "runs" / started["run"] / "journal.jsonl", [started, *first_trial])
    ran = project.loop("resume", started["run"], "--json")
    assert (ran.code, ran.json["reason"]) == (0, "Measured 2 trials.")
    sibling = write_journal(project.base / "2.jsonl", stored_shard(project, 2))
    assert project.loop("report", journal, sibling, "--json").json["outcome"] == "completed"
