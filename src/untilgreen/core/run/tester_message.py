"""What the tester is told, and how its reply is read. It never sees what the worker said."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from untilgreen.core import text
from untilgreen.core.done.tester import Answer, Claim
from untilgreen.core.records import closing_line
from untilgreen.core.run import messages
from untilgreen.core.run.messages import EXPECTATION, VERDICT, WRONG_TEST
from untilgreen.core.run.state import State

LONGEST_REASONS = 4000
_MOST_LISTED_TESTS = 100
_OPINIONS: dict[str, Literal["approve", "reject"]] = {"APPROVE": "approve", "REJECT": "reject"}
_MARKUP = " \t>*_`-"  # what a model may put around a line


def request(state: State, diff: str, changed_tests: Sequence[str], report: str) -> str:
    """`report` is the check's output with the tester's earlier attempt, if that was refused."""
    may_write = not state.tester.tests.files
    return messages.sections(
        _ROLE if may_write else _ROLE_WITHOUT_WRITING,
        messages.task(state),
        _how_to_write(state) if may_write else "",
        _on_the_earlier_attempt(state, report),
        _on_known_failures(state),
        _on_changed_tests(changed_tests),
        f"# The work\n{messages.as_code(diff) or _NO_DIFF}",
        _HOW_TO_END,
    )


_ROLE = (
    "You are the tester. Another agent has worked on the task below, and the project's check is green. But its tests "
    "may be thin, so find out whether the work really does the task. Do not do the task yourself."
)
_ROLE_WITHOUT_WRITING = (
    "You are the tester. Another agent has worked on the task below, and the project's check is green, with the tests "
    "that you wrote earlier. Say whether the work now does the task. You may read files, but change none."
)
_NO_DIFF = "The other agent changed nothing. Earlier work may have done the task, so judge the project as it is."
_HOW_TO_END = f"""\
# Your reply
If an existing test contradicts the task, the project's documents or another test, or if no honest code could pass it, \
leave it as it is, and report it on a line of its own, in the form `{WRONG_TEST}: NAME: reason`. NAME is the test's \
name as the runner prints it. That stops the run for a person, so report only a real contradiction.
Then say in a few sentences what the work lacks, if anything. The worker will read that. End with one last line: \
`{VERDICT}: APPROVE` if the work does all of the task, or else `{VERDICT}: REJECT`."""


def _how_to_write(state: State) -> str:
    checks = " and ".join(f"`{command}`" for command in state.settings.checks)
    lines = [
        "# Your tests",
        "- Test what the task and the project's own documents ask for, and the existing tests do not show: each "
        "requirement in turn, other inputs, edge cases and errors. About ten tests are enough.",
        "- Assert only what the task or those documents state. Where they are silent, test nothing.",
        f"- Write them in the project's style, in a new file that its check runs: {checks}. If the check would run no "
        "new file, add whole tests to an existing file. If the project has a formatter or a linter, they "
        "must pass it.",
        "- Run them. A test that fails because the work is wrong is what we are looking for: keep it failing.",
        "- Change nothing else, and leave no other files that git would see.",
        "- Do not mend the product, and do not commit.",
        "- If no test can show this task, as for a refactoring or a document, write none. Your verdict then decides.",
    ]
    return "\n".join(lines)


def _on_the_earlier_attempt(state: State, report: str) -> str:
    calls = state.tester_calls
    if not calls.drafts:
        return ""
    heading = f"# Your earlier attempt\nYou have written {text.listed(calls.drafts, 20)}."
    if not calls.objection:
        return f"{heading} You were interrupted, so finish those tests."
    return f"{heading} Mend them, or they are removed. {calls.objection}\n{messages.as_code(report)}"


def _on_known_failures(state: State) -> str:
    """The tester runs the check itself, and would otherwise take these failures for the worker's."""
    tests = state.verdict.tests if state.verdict else None
    if not (state.settings.excuses_old_failures and tests and tests.still_failing):
        return ""
    lines = [
        "# Known failures",
        "These tests failed before the work, and the check counts as green although they still fail. Do not report "
        "them, and hold them against the work only if the task asks for what they test.",
        *_as_a_list(tests.still_failing),
    ]
    return "\n".join(lines)


def _as_a_list(names: Sequence[str]) -> list[str]:
    lines = [f"- {text.one_line(name)}" for name in names[:_MOST_LISTED_TESTS]]
    if len(names) > _MOST_LISTED_TESTS:
        lines.append(f"- and {len(names) - _MOST_LISTED_TESTS} more")
    return lines


def _on_changed_tests(names: Sequence[str]) -> str:
    if not names:
        return ""
    lines = [
        "# Old tests that the worker has changed",
        "These passed before the work. The worker has changed or removed them, and as they were they do not pass now:",
        *_as_a_list(names),
    ]
    lines.append(
        "Read each change in the diff. If the task itself asks for it, confirm it on a line of its own, in the form "
        f'`{EXPECTATION}: NAME: "words of the task"`. NAME is any part of the test\'s name, so the name of a file '
        "confirms all of its tests. Quote the task exactly. Confirm no change that only weakens a test."
    )
    return "\n".join(lines)


def read_reply(reply: str, state: State, tree: str) -> Answer:
    prose = []
    wrong_tests = []
    confirmations = []
    for line in text.plain(reply).splitlines():
        if claim := claim_on(line, WRONG_TEST):
            wrong_tests.append(claim)
        elif claim := claim_on(line, EXPECTATION):
            confirmations.append(claim)
        else:
            prose.append(line)
    said = "\n".join(prose)
    quoted = tuple(claim for claim in confirmations if _quotes_the_task(claim.text, state))
    answer = Answer(tree, wrong_tests=tuple(wrong_tests), confirmations=quoted)

    last_line = closing_line(said, VERDICT) or ""
    opinion = _OPINIONS.get(last_line.rstrip(".").upper())
    if opinion:
        said = said.rpartition(VERDICT)[0]
    reasons = text.clip(said.strip(f"\n{_MARKUP}"), LONGEST_REASONS)
    return replace(answer, opinion=opinion, reasons=reasons or "No reason given.")


def claim_on(line: str, label: str) -> Claim | None:
    """Read a line of the form `LABEL: NAME: text`. A name may hold `::`."""
    found = re.fullmatch(rf"{label}[*_`]*:[\s*`]*(.+?)`?: +(.+)", line.strip(_MARKUP))
    if found is None:
        return None
    name = found[1].strip("\"' ")
    return Claim(text.one_line(name), text.one_line(found[2], 500)) if name else None


def _quotes_the_task(claim: str, state: State) -> bool:
    """Whether the claim holds a quotation from the task. Line breaks, capitals and backticks do not matter."""
    # The longest reading allows for quotation marks in the task, and the shortest for several quotations.
    longest = re.findall('["\u201c](.*\\w.*)["\u201d]', claim)
    shortest = re.findall('["\u201c]([^"\u201c\u201d]*)["\u201d]', claim)
    return _are_all_in_the_task(longest, state) or _are_all_in_the_task(shortest, state)


def _are_all_in_the_task(quotations: list[str], state: State) -> bool:
    sources = [state.settings.task, *(remark.text for remark in state.remarks)]
    task = "\n".join(map(_normalised, sources))
    has_words = any(re.search(r"\w", quotation) for quotation in quotations)
    return has_words and all(_normalised(quotation) in task for quotation in quotations)


def _normalised(words: str) -> str:
    return " ".join(words.replace("`", "").replace('\\"', '"').casefold().split())
