"""The tester: after the first green, a fresh context writes tests of the task, and the user's check runs them.

    begin, end   frame its call. `call` makes that call, and loop.sh makes the call itself.
    vet          runs the check with its new tests. Sound tests are frozen, whether they pass or fail. The tester may
                 mend unsound tests once, and then they are taken back.

core/run/tester_message.py has its message, and judge/stages/hidden_tests.py says what its answer comes to.
"""

import time
from contextlib import closing

from msgspec.structs import replace

from untilgreen import agents
from untilgreen.agents.call import Tools
from untilgreen.core import Entries, Reply, text
from untilgreen.core.done.tester import Answer, Claim, HiddenTests
from untilgreen.core.events import Guarded, Published
from untilgreen.core.records import MOST_NAMES
from untilgreen.core.run import tester_message
from untilgreen.core.run.tester_calls import (
    MOST_CALLS,
    HiddenTestsKept,
    HiddenTestsRefused,
    TesterEnded,
    TesterStarted,
)
from untilgreen.engine.methods import testers_edits
from untilgreen.engine.opinions import LONGEST_DIFF
from untilgreen.engine.run import Run
from untilgreen.judge import Evidence
from untilgreen.judge.case import Checked
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.files import conventions
from untilgreen.judge.stages import hidden_drafts
from untilgreen.judge.stages.drafts import title_of
from untilgreen.system import mask_text
from untilgreen.system.git.commands import git_try

PURPOSE = "tester"
_REPORT = "hidden-tests.txt"  # in the round's folder: the check's output with tests that were refused
_MOST_FILES_IN_THE_DIFF = 500
_MOST_SHOWN_TESTS = 5


def call(run: Run) -> None:
    message = begin(run)
    tools: Tools = "read" if run.state.tester.tests.files else "all"
    with closing(run.calls.prepare(PURPOSE, message, tools=tools)) as prepared:
        reply = prepared.overruling(agents.load(run.state.acting).ask(prepared))
    end(run, reply)


def begin(run: Run) -> str:
    """Record that the tester's call begins, and return its message."""
    state = run.state
    run.authorship.before_round()
    tests = state.verdict.tests if state.verdict else None
    changed_tests = tests.changed if tests else ()
    saved_report = run.logs.folder() / _REPORT
    report = saved_report.read_text(encoding="utf-8") if saved_report.exists() else ""
    message = tester_message.request(state, _diff_of_the_work(run), changed_tests, report)
    run.record(TesterStarted(state.tree))
    run.watcher.show("phase", PURPOSE)
    return message


def _diff_of_the_work(run: Run) -> str:
    """Give the work's diff, the tests first, so that a changed expectation is never in a part that is cut off."""
    state = run.state
    snapshots = run.checkout.snapshots
    originals = state.baseline.originals
    testers_own = {*state.tester_calls.drafts, *state.tester.tests.files}
    changes = snapshots.changes(originals, state.tree)
    work = [path for path in changes if path in state.baseline.touched]
    old_tests = [path for path in work if changes[path][0] and conventions.kind(path)]
    others = [path for path in work if path not in old_tests and (changes[path][0] or path not in testers_own)]
    diffs = []
    for paths in (old_tests, others):
        if paths:
            patch = snapshots.diff(originals, state.tree, paths[:_MOST_FILES_IN_THE_DIFF])
            diffs.append(patch.decode(errors="replace"))
    diff = mask_text("".join(diffs))
    if len(diff) <= LONGEST_DIFF and len(work) <= _MOST_FILES_IN_THE_DIFF:
        return diff
    return f"{diff[:LONGEST_DIFF]}\n[The diff is cut here. Read the files themselves: {text.listed(work, 200)}]"


def end(run: Run, reply: Reply) -> None:
    """Record the tester's call, once none of its processes is running."""
    state = run.state
    seconds = round(time.time() - state.tester_calls.started_at, 3)
    drafts = testers_edits.settle(run, run.checks().files, run.authorship)
    error = "" if reply.status == "ok" else text.one_line(reply.error, 500)
    run.record(TesterEnded(reply.status, drafts, _answer(run, reply), error, reply.retry_at, seconds))


def _answer(run: Run, reply: Reply) -> Answer | None:
    """Read the reply. None means that the tester is to be called again."""
    state = run.state
    is_the_last_call = state.tester_calls.count + 1 >= MOST_CALLS
    if reply.status == "timeout":  # another call would only take as long again
        return Answer(state.tree, failure="it ran out of time.")
    if reply.status == "failed" and is_the_last_call:
        return Answer(state.tree, failure=text.one_line(reply.error, 500) or "it gave no answer.")
    if reply.status != "ok":
        return None
    answer = tester_message.read_reply(reply.text, state, state.tree)
    wrong_tests = tuple(claim for claim in answer.wrong_tests if _names_a_test(claim))
    if wrong_tests:
        sources = [_source_of(claim.test, run) for claim in wrong_tests[:_MOST_SHOWN_TESTS]]
        run.logs.save(run.logs.folder() / "doubted-tests.txt", "\n".join(sources))
    edited_files = _edited_files(run) if answer.confirmations else {}
    return replace(answer, wrong_tests=wrong_tests, test_versions=edited_files)


def _names_a_test(claim: Claim) -> bool:
    """Whether the claim is about a test. A model may copy the form of the line, or fill it in with "none"."""
    return claim.test.lower() not in ("name", "none", "n/a")


def _source_of(test: str, run: Run) -> str:
    """Find a test's source for the person who must judge it. Empty if no test file has its name."""
    root = run.workspace.root
    search = ("grep", "--no-index", "--exclude-standard", "-IF", "-e", title_of(test))
    found = git_try(root, *search, "-l") or ""
    paths = [path for path in found.splitlines() if conventions.kind(path) == "test"]
    paths = [path for path in paths if path == file_of(test)] or paths
    if not paths:
        return ""
    return git_try(root, *search, "--heading", "-n", "-W", "--", paths[0]) or ""


def _edited_files(run: Run) -> Entries:
    state = run.state
    changes = run.checkout.snapshots.changes(state.baseline.originals, state.tree)
    return {path: new for path, (old, new) in changes.items() if old and path in state.baseline.touched}


def vet(run: Run) -> None:
    state = run.state
    assert state.verdict
    checks = run.checks()
    drafts = state.tester_calls.drafts
    earlier_versions = testers_edits.versions_before(state, drafts, checks.files)
    vetted = hidden_drafts.vet(checks, state.baseline, state.verdict, earlier_versions)
    if vetted.objection:
        _refuse(run, vetted.objection, vetted.evidence, earlier_versions)
        return
    evidence = vetted.evidence
    tests = HiddenTests(
        files=drafts,
        names=tuple(sorted(vetted.names)[:MOST_NAMES]),
        found=tuple(sorted(vetted.failing)[:MOST_NAMES]),
        were_red=not evidence.green,
        tests_before=state.verdict.tally.ran,
        versions_before=earlier_versions,
    )
    keep(run, tests)
    run.checked = Checked(state.tree, evidence)


def keep(run: Run, tests: HiddenTests) -> None:
    """Freeze the tests, which are in the workspace."""
    baseline = run.state.baseline
    frozen = run.checks().files.to_freeze(baseline.check_outputs, tests.files) | baseline.frozen
    run.record(HiddenTestsKept(tests, Guarded(baseline.originals, frozen=frozen, hidden_tests=tests.files)))


def offer_as_a_patch(run: Run) -> None:
    """Save the tests of an audit that has stopped, since no branch gets them. The patch applies to the audited work."""
    state = run.state
    tests = state.tester.tests
    if not tests.files or "patch" in state.extras:
        return
    snapshots = run.checkout.snapshots
    without_them = snapshots.tree_with(state.tree, tests.versions_before)
    patch = run.journal.folder / "hidden-tests.patch"
    patch.write_bytes(snapshots.diff(without_them, state.tree, binary=True))
    run.record(Published({"patch": str(patch)}))


def _refuse(run: Run, objection: str, evidence: Evidence, earlier_versions: Entries) -> None:
    calls = run.state.tester_calls
    answer = run.state.tester.answer
    has_failed = answer is not None and answer.failure
    if not (calls.has_had_an_objection or has_failed):
        run.logs.save(run.logs.folder() / _REPORT, evidence.feedback)
        run.record(HiddenTestsRefused(objection))
        return
    patch = run.logs.folder() / "refused-hidden-tests.patch"
    tree = testers_edits.take_back(earlier_versions, run.checks().files, patch)
    run.record(HiddenTestsRefused(objection, str(patch), tree))
