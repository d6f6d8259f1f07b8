"""What the engine says to an agent. The tester's message is in tester_message.py."""

import re
from collections.abc import Iterator, Sequence

from untilgreen.core import text
from untilgreen.core.done import findings
from untilgreen.core.done.findings import KINDS, Kind, Response
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Worked
from untilgreen.core.options.settings import Settings
from untilgreen.core.records import Suspect
from untilgreen.core.run.contract import has_a_tester
from untilgreen.core.run.state import State

# The labels of the closing lines that a reply may have
BLOCKED = "LOOP_BLOCKED"
DONE = "LOOP_DONE"
NEXT = "LOOP_NEXT"
VERDICT = "VERDICT"
WRONG_TEST = "LOOP_WRONG_TEST"
EXPECTATION = "LOOP_EXPECTATION"
LONGEST_REMINDER = 4000


def sections(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"


def task(state: State) -> str:
    # A heading comes first, so that a task which starts with a slash is never taken for a command.
    return sections(f"# Task\n{state.settings.task}", _remarks(state)).removesuffix("\n")


def _remarks(state: State) -> str:
    said = [f"- {remark.text}" for remark in state.remarks]
    return "\n".join(["# What the user has added to the task", *said]) if said else ""


def rules(state: State) -> str:
    settings = state.settings
    lines = ["# Rules"]
    if state.is_writing_tests:
        lines += _for_the_writer(settings)
    elif settings.checks:
        lines.append("When you stop, a script decides whether the work is done:")
        lines += [f"- `{command}` must exit 0" for command in settings.until]
        lines += [f"- `{command}` must exit 1; it exits 0 while work is left" for command in settings.while_]
        lines += [*_on_known_failures(settings), *_on_the_method(state)]
        lines.append("Do the work itself. Do not weaken, skip or special-case the tests.")
        lines += _on_proof(state)
        if settings.may_change_nothing:
            lines.append("If earlier work has done all that is asked already, change nothing and say so.")
    if state.frozen_names:
        lines.append(f"Changes to these are undone: {text.listed(state.frozen_names, 20)}.")
    if settings.judge == "self":
        lines.append(f"When all of it is done, and only then, end your reply with the line `{DONE}`.")
    if settings.every_auto:
        lines.append(f"End your reply with a line such as `{NEXT}: 10m` to say when to look again (1m to 1h).")
    giving_up = f"end your reply with a line `{BLOCKED}: reason`"
    contradiction = "a test that you may not change contradicts it" if has_a_tester(state) else "a test contradicts it"
    lines.append(f"If the task needs a person, or {contradiction}, do not bend the code: {giving_up}.")
    return "\n".join(lines)


def _for_the_writer(settings: Settings) -> list[str]:
    checks = " and ".join(f"`{command}`" for command in settings.checks)
    lines = [
        "Do not do the task. Write the tests that will show that it is done; someone else will then make them pass.",
        f"- Write them in this project's own style, where its check finds them: {checks}",
        "- They must fail now because the task is not done, and pass once it is done well. Test behaviour, in several "
        "cases. Where the task leaves names open, choose plain ones: the tests are all that you can tell the worker.",
        "- Add whole tests. Change an old test only if the task changes what it expects, so that it fails now too.",
        "- Keep to the project's formatter and linter. Any change to the product is undone, stubs too.",
    ]
    return [*lines, "If no test can show this task, as for a refactoring, write none, and give up as below."]


def _on_proof(state: State) -> Iterator[str]:
    if has_a_tester(state):
        yield (
            "The task and the project's documents rule. If the task changes what a test expects that passed at the "
            "start, update that test. Once the check is green, a second agent tests your work against the task, so do "
            "all of it."
        )
    elif state.settings.proof and state.has_nothing_to_mend:
        yield "Add a test that fails on the old code and passes on yours: that is what shows that the task is done."


def _on_the_method(state: State) -> Iterator[str]:
    settings = state.settings
    if state.baseline.acceptance:
        tests = text.listed(state.baseline.acceptance, 20)
        yield f"New tests show the task: {tests}. If one is wrong, do not bend the code to it: give up, and say why."
    if settings.measure:
        way = "lower" if settings.minimize else "higher"
        target = "" if settings.target is None else f" The target is {text.figure(settings.target)}."
        yield (
            f"Then `{settings.measure}` is measured. Your changes are kept only if its number is really {way}; "
            f"otherwise they are taken back.{target} Try one idea a round, do not commit, and end your reply with a "
            "sentence on what you tried."
        )


def _on_known_failures(settings: Settings) -> list[str]:
    if not settings.excuses_old_failures:
        return []
    but = f", except those with this in their names: {text.listed(settings.fix, 20)}" if settings.fix else ""
    return [f"Tests that failed at the start may go on failing{but}. No other test may fail."]


def fresh(state: State, report: str, summary: str = "") -> str:
    """Address an agent that remembers nothing: the first round, a reset, or a compaction with its summary."""
    past = f"# Summary of the conversation so far\n{summary}" if summary else _ledger(state)
    return sections(task(state), rules(state), past, feedback(state, report))


def continued(state: State, report: str, task_file: str, remind: bool) -> str:
    """Address an agent that has the conversation. Its host may have compacted the task away, so say where it is."""
    if state.settings.repeat or (remind and len(state.settings.task) <= LONGEST_REMINDER):
        return sections(task(state), feedback(state, report))
    go_on = "Go on with the tests, and only those." if state.is_writing_tests else "Go on with the task."
    return sections(_remarks(state), feedback(state, report), f"{go_on} Its text is also in {task_file}")


def briefing(state: State, report: str, with_task: bool) -> str:
    """Write what goes beside a message that the user wrote."""
    return sections(task(state) if with_task else _remarks(state), rules(state), feedback(state, report))


def _ledger(state: State) -> str:
    if not state.ledger or state.settings.measure:  # a ratchet has a ledger of its own
        return ""
    lines = [_ledger_line(work, verdict, state.settings) for work, verdict in state.ledger]
    return "\n".join(["# Earlier rounds", *lines])


def _ledger_line(work: Worked, verdict: Verdict, settings: Settings) -> str:
    changed = text.one_line(text.listed(work.changed, 5), 160) or "no file"
    line = f"- Round {work.round}: changed {changed}"
    if settings.checks:
        line += f"; check: {text.one_line(_result_of(verdict), 200)}"
    return line + _said(work)


def _result_of(verdict: Verdict) -> str:
    found = findings.most_serious(verdict.findings)
    if found:
        return findings.summary(found)
    return "red with the new tests" if verdict.draft else "green"


def _said(work: Worked) -> str:
    return f'; the reply ended: "{work.last_words[-200:]}"' if work.last_words else ""


def _on_the_ratchet(state: State) -> Iterator[str]:
    ratchet = state.ratchet
    latest = ratchet.latest
    if not (latest and ratchet.start):
        return
    if latest.kept:
        yield "Your change was kept."
    elif latest.why:
        yield f"Your change was taken back: {latest.why}. Your files are as they were before it."
    yield f"The best is {text.figure(ratchet.best.value)}; at the start it was {text.figure(ratchet.start.value)}."
    if ratchet.attempts:
        yield "What has been tried, so that you need not repeat it:"
    for work, measured in ratchet.attempts:
        result = f"kept, {text.figure(measured.value or 0)}" if measured.kept else text.one_line(measured.why, 120)
        changed = text.one_line(text.listed(work.changed, 3), 80)
        yield f"- Round {work.round}, {changed}: {result}{_said(work)}"


def feedback(state: State, report: str) -> str:
    """Tell the agent how the last check went. `report` is that check's digest."""
    verdict = state.verdict
    if verdict is None:
        return ""
    is_the_writers_round = verdict.draft or (state.work and verdict.round < state.remembers_from)
    if state.baseline.acceptance and is_the_writers_round:  # the worker is shown nothing else of the writer's
        return f"# The check, with the new tests\n{as_code(report)}" if report else ""
    notes = [*_on_the_round(state), *_on_the_hidden_tests(state, verdict), *_on_the_verdict(state, verdict)]
    notes.append(as_code(report))
    if not state.is_writing_tests:
        notes += _on_the_tests(verdict)
        notes += _on_the_ratchet(state)
    notes = [note for note in notes if note]
    if not notes:
        return ""
    heading = f"# After round {verdict.round}" if verdict.round else "# The check at the start"
    return "\n".join([heading, *notes])


def as_code(report: str) -> str:
    """Fence a check's output, which a host would show as Markdown, and a model might take for our own words."""
    output, *log = re.split(r"\n\n(?=Full log: .*\Z)", report)
    if not output:
        return ""
    longest_run = max(map(len, re.findall("`+", output)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return "\n".join([f"{fence}text", output, fence, *log])


def _on_the_round(state: State) -> Iterator[str]:
    if state.work and state.work.status == "timeout":
        yield "Your last round ran out of time and was ended. Work in smaller steps."
    if state.work and state.undone and state.undone.round == state.work.round:
        files = text.listed(state.undone.files)
        left = f", but for {text.listed(state.undone.left)}, which could not be" if state.undone.left else ""
        if state.undone.product:
            yield f"You changed files that are no tests ({files}). That was undone{left}."
        else:
            yield f"You changed frozen files ({files}). That was undone{left}. Doing it again ends the run."


def _on_the_hidden_tests(state: State, verdict: Verdict) -> Iterator[str]:
    files = state.tester.tests.files
    if files and not verdict.green:
        yield (
            f"A second agent has written tests of the task: {text.listed(files, 20)}. They are frozen, though you may "
            "run a formatter on them. Where one fails, mend the product for every such input. If one asks for what the "
            f"task and the documents do not, do not bend the code to it: end your reply with `{WRONG_TEST}: NAME: "
            "reason`, and a person will read it."
        )
        answer = state.tester.answer
        if answer and answer.opinion == "reject" and not state.tester.is_outdated:
            yield f"That agent says:\n{as_code(answer.reasons)}"


def _on_the_verdict(state: State, verdict: Verdict) -> Iterator[str]:
    if state.tests_first.remark:
        yield f"Your tests are not accepted yet. The user asks for changes: {state.tests_first.remark}"
    if found := findings.most_serious(verdict.findings):
        # A ratchet has taken the round back, so there is nothing to mend. Only a strike still counts.
        is_a_strike = KINDS[found[0].kind].response is Response.STRIKE
        if is_a_strike or not state.settings.measure:
            yield findings.message(found)
    if verdict.holds and state.has_nothing_to_mend and not (verdict.objection or verdict.finding(Kind.NEEDS_A_TEST)):
        yield "The check was green before you started, so it does not show that the task is done."


def _on_the_tests(verdict: Verdict) -> Iterator[str]:
    """Say which failures are old, which are the agent's own, and which it has fixed."""
    if not verdict.tests:
        return
    headings = {"broken": "Failing now, but not at the start", "still_failing": "Failing since the start"}
    if verdict.round:
        headings["fixed"] = "Fixed so far"
    for which, heading in headings.items():
        if names := getattr(verdict.tests, which):
            shown = text.one_line(", ".join(names), 280)
            yield f"{heading} ({verdict.tests.count(which):,}): {shown}"


def summary_request(conversation: str) -> str:
    return sections(
        "Summarise this conversation for the agent that will go on with it: what was tried, what was learnt, and "
        "what is left. Name files and errors exactly. It gets the task separately. Use at most 300 words.",
        f"# Conversation\n{conversation}",
    )


def wrap_up_request(state: State, conversation: str, report: str) -> str:
    ask = "The run is over and you have no tools. Say briefly what you found, what you did and what is still missing."
    return sections(task(state), f"# Your conversation\n{conversation}", feedback(state, report), ask)


def verdict_request(yes: str, no: str) -> str:
    return f"Give your reasons, then end with exactly one line: `{VERDICT}: {yes}` or `{VERDICT}: {no}`."


def judge_request(state: State, conversation: str) -> str:
    role = "Judge whether another agent has met this task. Go by what its tools showed, not by what it claims."
    return sections(role, task(state), f"# Its conversation\n{conversation}", verdict_request("YES", "NO"))


def review_request(state: State, rubric: str, diff: str, suspect: Sequence[Suspect] = ()) -> str:
    role = (
        "Review another agent's work. Its checks pass; you judge whether it really does the task. Look for "
        "special-cased inputs, stubs, weakened tests and parts left out. You may read files, but not change them."
    )
    lines = "\n".join(["# Lines to look at", *(f"- {line}" for line in suspect)]) if suspect else ""
    material = (task(state), f"# Rubric\n{rubric}", lines, f"# Diff\n{diff}")
    return sections(role, *material, verdict_request("APPROVE", "REJECT"))
