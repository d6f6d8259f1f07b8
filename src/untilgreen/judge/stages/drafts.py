"""Judge the tests that were written first: they must be sound, break nothing, and turn the check red."""

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, Entry, Texts, listed
from untilgreen.judge.candidate import REPEATS
from untilgreen.judge.check.baseline_results import Start, not_seen
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Results, together
from untilgreen.judge.checks import Checks
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Changes, GuardedFiles, old_code_with_new_tests
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.languages.added_tests import only_gains_tests

# In an ES module, importing a name that the product lacks is a SyntaxError too.
_SYNTAX_ERROR = r"\b(Syntax|Indentation|Tab)Error\b(?!.*\bexport\b)|[Ss]yntax error|Transform failed|Parse (error|fail)"
_UNDEFINED = r"NameError: name '(\w+)'|ReferenceError: (\w+) is not defined|fixture '(\w+)' not found"
_LACKS_THE_FEATURE = (
    r"has no (attribute|exported member|field)|does not exist|[Cc]annot find|undefined|unresolved|No module named"
    r"|not declared|no (method|field|member) named|(too (many|few)|unexpected keyword|takes \d+|Expected \d+) argument"
)


class Draft(NamedTuple):
    evidence: Evidence = Evidence()
    objection: str = ""
    start: Start | None = None  # for the work, if the tests will do


def is_hidden(path: str, files: GuardedFiles) -> bool:
    return files.settings.hidden_tests and bool(re.search(r"(^|/)hidden/|hidden[^/]*$", path, re.I))


def is_a_test(path: str, files: GuardedFiles) -> bool:
    """Whether the writer may write this file."""
    is_named = path in files.named and conventions.judges(path)
    return conventions.kind(path) == "test" or os.path.basename(path) == "conftest.py" or is_named


def without_product_edits(path: str, old: Entry | None, new: Entry | None, files: GuardedFiles) -> Entry | None:
    """Give the version of a changed file that the writer may leave."""
    if is_a_test(path, files) or path in files.allowed:
        return new
    return old_code_with_new_tests(path, old, new, files.snapshots)


def judge(checks: Checks, baseline: Baseline, tree: str, written: Texts, were_accepted: bool = False) -> Draft:
    """Judge the `written` files on the original code. No objection quotes a hidden test.

    Tests that `were_accepted` in another run of the same flow need no second red, and their result may be cached.
    """
    files = checks.files
    changes = files.snapshots.changes(baseline.originals, tree)
    hidden = [path for path in written if is_hidden(path, files)]
    visible = [path for path in written if path not in hidden]
    if objection := next(_faults_in_the_files(files, changes, visible, hidden), ""):
        return Draft(objection=objection)
    old_code = _old_code(files, baseline, changes)
    start = checks.start_of(baseline)
    if hidden and not were_accepted:
        without_the_visible = {path: changes[path][0] for path in visible if path in changes and _is_code(path)}
        with files.checkout.overlay(old_code | without_the_visible):
            if _fault_in_the_run(checks.in_private().run(baseline), baseline, start, hidden, files):
                return Draft(objection="By themselves, the hidden tests must be sound, be run by the check, and fail.")
    with files.checkout.overlay(old_code | dict.fromkeys(hidden)):
        evidence = checks.run_or_recall(baseline) if were_accepted else _run_until_sure(checks, baseline)
    if objection := _fault_in_the_run(evidence, baseline, start, visible, files):
        return Draft(evidence, objection)
    return Draft(evidence, start=_start_for_the_work(start, evidence.results, baseline))


def _run_until_sure(checks: Checks, baseline: Baseline) -> Evidence:
    """Run the check again if it is red, since one red may be chance."""
    cache_key = checks.cache_key()
    evidence, _ = checks.run_with_retries(baseline, repeats=REPEATS)
    checks.remember(cache_key, evidence)
    return evidence


def _old_code(files: GuardedFiles, baseline: Baseline, changes: Changes) -> Entries:
    """After a kill, edits to the product may be the person's. They stay, but the tests must fail without them."""
    allowed = {path: without_product_edits(path, *changes[path], files) for path in changes.keys() & baseline.touched}
    return {path: entry for path, entry in allowed.items() if entry != changes[path][1]}


def _start_for_the_work(start: Start, now: Results, baseline: Baseline) -> Start:
    """Add the new tests' results to the start, with their failures as the ones to mend."""
    seen = replace(now, names_all=True, names_failures=True, reported=start.results.reported or now.reported)
    results = together([start.results, seen]) if baseline.reference.runners else now
    return replace(start, results=results, accepted=now.failures - start.results.failures)


def _is_code(path: str) -> bool:
    return conventions.is_test_code(path) or inline_tests.may_have(path) or path.endswith(".sh")


def _faults_in_the_files(files: GuardedFiles, changes: Changes, visible: list[str], hidden: list[str]) -> Iterator[str]:
    if not visible:
        yield "You have written no test that the worker may see. Put one where the check finds it."
    if files.settings.hidden_tests and not hidden:
        yield "There are no hidden tests. Put them in new files with `hidden` in their names."
    for path in (*visible, *hidden):
        yield from _faults_in_one_file(files, changes, path, must_be_new=path in hidden)


def _faults_in_one_file(files: GuardedFiles, changes: Changes, path: str, must_be_new: bool) -> Iterator[str]:
    old_entry, new_entry = changes.get(path, (None, None))
    old, new = (files.snapshots.read(entry) if entry else b"" for entry in (old_entry, new_entry))
    is_guarded = old_entry and path not in files.allowed
    if is_guarded and (must_be_new or not only_gains_tests(path, old, new)):
        yield f"You changed what was in {path}. Put that back, and only add whole tests."
    if path.endswith(".py") and _can_never_pass(new, old):
        yield f"A test in {path} fails whatever the product does. Have it call the product."


def _can_never_pass(source: bytes, old: bytes) -> bool:
    try:
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError):  # the project's own Python has the say on that
        return False
    new_tests = [test for test in functions if test.name.startswith("test") and f"def {test.name}(".encode() not in old]
    fails = r"assert (False|0)(,|$)|(pytest|self)\.fail\(|raise NotImplementedError"
    return any(re.match(fails, ast.unparse(test.body[0])) for test in new_tests)


def _fault_in_the_run(
    evidence: Evidence, baseline: Baseline, start: Start, written: list[str], files: GuardedFiles
) -> str:
    """Say why this run of the check does not show that the written tests are sound and fail, or nothing."""
    now, output = evidence.results, evidence.red_output
    new_failures = now.failures - start.results.failures
    if evidence.timed_out:
        return "The check times out with them."
    if broken := _broken(evidence, start):
        return f"These passed before, and do not now: {listed(broken)}."
    if (now.errors - start.results.errors or not new_failures) and re.search(_SYNTAX_ERROR, output):
        return "They have a syntax error."
    if baseline.green and (names := _left_undefined(output, written, files)):
        return f"They have a fault of their own, such as a missing import: {listed(names)} is not defined."
    if evidence.green:
        return "The check is green with them, so they show nothing. They must fail until the task is done."
    if new_failures or _is_red_because_of(written, evidence, baseline):
        return ""
    return "The check is red, but not because a new test fails. They must pass its other steps, such as a linter."


def _broken(evidence: Evidence, start: Start) -> list[str]:
    """List the tests that passed at the start and now fail, and those that a whole run has left out."""
    now = evidence.results
    is_whole = evidence.tally.complete and evidence.tally.ran and not now.errors
    return sorted((now.failed & start.results.passed) | (not_seen(start, now) if is_whole else set()))


def _is_red_because_of(written: list[str], evidence: Evidence, baseline: Baseline) -> bool:
    """Whether the written tests are to blame, where no new failure has a name."""
    if evidence.tally.failed > baseline.reference.failed:
        return True
    if re.search(_LACKS_THE_FEATURE, evidence.red_output) and evidence.names_a_file(written):
        return True
    is_unknown_runner = not (baseline.reference.runners or evidence.tally.runners)
    return baseline.green and is_unknown_runner


def _left_undefined(output: str, written: list[str], files: GuardedFiles) -> list[str]:
    """List the undefined names that the tests themselves use. One in the product may be the bug to mend."""
    paths = [files.checkout.root / path for path in written]
    source = "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())
    if re.search(r"import \*|\b(eval|runIn\w+Context)\(", source):  # then any name may be the missing feature's
        return []
    names = {"".join(groups) for groups in re.findall(_UNDEFINED, output)}
    return sorted(name for name in names if re.search(rf"(?<![\w.'\"]){name}\b(?! *=[^=])", source))
