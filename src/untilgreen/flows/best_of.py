"""`--best-of`: tests that are written once, the tries, and the final check, which judges the winner.

Each of them is an ordinary run. A try is brought the writer's tests before its first round, and the final check is
brought the tests and the work. Only the winner is shown to the tester, and it has rounds only if that finds something.
"""

from untilgreen.core import FAULTS, Blocked, State, Stop, run_result
from untilgreen.core.done.findings import Kind
from untilgreen.core.flow.events import FINAL_CHECK, FlowPublished, Node, Shown
from untilgreen.core.run import endings
from untilgreen.core.run.decision import pending_chore
from untilgreen.core.run.review import UserAccepted
from untilgreen.core.run.steps import Go
from untilgreen.engine import Context, Plan, Run, config, judging, loop
from untilgreen.engine.ending import closing
from untilgreen.engine.entries import driver
from untilgreen.engine.loop import Opening
from untilgreen.engine.methods import sealed_tests, test_first
from untilgreen.engine.starting import start
from untilgreen.flows import worktree_run
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.planning import Blueprint
from untilgreen.judge.case import Checked
from untilgreen.system import Journal, Worktree, places

TESTS = "tests"
WRITTEN = Stop("completed", "The tests are written.", "check")


def blueprint(plan: Plan) -> Blueprint:
    settings = plan.settings.updated({"worktree": False, "commit": False})  # every try is committed, in a worktree
    if not settings.setup:  # a set-up may make the check's programs
        config.vet(settings, plan.cwd)
    own = {"fix": settings.fix}
    nodes = []
    if settings.test_first:
        nodes.append(Node(TESTS, "tests", settings=own))
    needs = tuple(node.name for node in nodes)
    tries = tuple(f"try-{number + 1}" for number in range(settings.best_of or 0))
    for name in tries:
        nodes.append(Node(name, "try", needs, settings={**own, "is_a_try": True}))
    nodes.append(Node(FINAL_CHECK, "winner", needs, settings=own, after=tries))
    return Blueprint("best-of", plan._replace(settings=settings), nodes, plan.tries_at_a_time, [settings])


def _shown(attempt: Attempt, state: State, branch: str) -> Shown:
    result = run_result(state)
    lines = attempt.repository.changed_lines(attempt.spec.base, branch)
    return Shown(
        lines=sum(lines.values()),
        tests=result["tests"],
        metric=result["metric"],
        acceptance=result["acceptance"],
        holdout=result["holdout"],
        hidden_tests=result["hidden_tests"],
    )


# The tests


def tests(attempt: Attempt) -> Stop:
    """Have the tests written, and stop where a single run would begin the work."""
    branch = attempt.own_branch
    state = attempt.recorded_state()
    with attempt.worktree(attempt.repository.find(branch) or attempt.spec.base) as tree:
        if not state.is_final:
            state = attempt.drive(tree, attempt.settings, _until_the_tests_are_accepted)
        worktree_run.keep_tests(tree, state, branch)
    attempt.found.branch = branch
    return WRITTEN if state.baseline.acceptance and state.ending.outcome not in FAULTS else state.ending


def _until_the_tests_are_accepted(run: Run, go: Go) -> Opening | None:
    if run.state.is_writing_tests:
        return loop.opening(run, go)
    run.stop(WRITTEN)
    return None


def _bring_the_tests(attempt: Attempt, run: Run, commit: str) -> None:
    """Put the writer's files in place, as that commit has them. The run judges them as it would its own writer's."""
    tree = run.context.worktree
    writer = attempt.spec.writer
    assert tree and writer and writer.branch
    visible = attempt.repository.changed_lines(attempt.spec.base, writer.branch)
    tree.bring(attempt.repository.commit(commit), visible)
    run.record_brought_work(TESTS)


def _tests_are_refused(attempt: Attempt, run: Run) -> Blocked:
    assert attempt.spec.writer
    why = run.state.verdict.objection if run.state.verdict else ""
    return Blocked(f"The tests on {attempt.spec.writer.branch} were accepted once, but not here. {why}".strip())


# A try


def one_try(attempt: Attempt) -> Stop:
    spec = attempt.spec

    def opener(run: Run, go: Go) -> Opening | None:
        if not run.state.is_writing_tests:
            return loop.opening(run, go)
        if run.state.has_work:
            raise _tests_are_refused(attempt, run)
        assert spec.writer and spec.writer.branch
        _bring_the_tests(attempt, run, spec.writer.branch)
        return None

    state = attempt.loop(spec.base, (), spec.settings, opener)
    attempt.found.failure = run_result(state)["failure"]
    attempt.found.shown = _shown(attempt, state, attempt.own_branch)
    return state.ending


# The winner


def winner(attempt: Attempt) -> Stop:
    spec = attempt.spec
    branch = attempt.flows_branch
    chosen = spec.winner
    with attempt.worktree(attempt.repository.commit(branch) if chosen else spec.base) as tree:
        if chosen:
            state = _go_on_with_the_winner(attempt, attempt.context(tree, attempt.set_up(tree)))
        else:
            run, chosen = _choose_the_winner(attempt, tree)
            state = run.state
            if not chosen:
                return _without_a_winner(state)
            tree.set_head(_commit_of(attempt, chosen))
            if state.verdict and state.verdict.finding(Kind.AWAITS_TESTER):
                worktree_run.keep_work(tree, state, branch)
                attempt.link.record(FlowPublished(branch, chosen))  # from here on, a stop or a kill loses nothing
                context = attempt.context(tree, run.checkout)._replace(watcher=run.watcher)
                state = _go_on_with_the_winner(attempt, context, run.checked)
        for note in worktree_run.keep_work(tree, state, branch):
            attempt.note(note)
    attempt.link.record(FlowPublished(branch, chosen))
    _report_on_the_winner(attempt, state, chosen)
    return state.ending._replace(reason=f"{_why_it_wins(attempt, chosen)} {state.ending.reason}")


def _commit_of(attempt: Attempt, name: str) -> str:
    return attempt.repository.commit(attempt.spec.tries[name].branch or "")


def _choose_the_winner(attempt: Attempt, tree: Worktree) -> tuple[Run, str | None]:
    """Judge the first verified try; or, under a ratchet, every verified try in turn, keeping the best.

    No agent is called, so the flow's caps do not cut this short, and after a stop it begins anew.
    """
    tries = list(attempt.spec.tries)
    chosen = tries[0]
    is_a_ratchet = bool(attempt.settings.measure)
    run = _start_the_final_check(attempt, tree, chosen)
    with run.stopping_on_failure():
        judging.judge_the_files(run)  # which takes the baseline
        if run.state.is_writing_tests:
            _accept_the_tests(attempt, run, _commit_of(attempt, chosen))
        for name in tries if is_a_ratchet else [chosen]:
            _bring_the_work(attempt, run, name)
            if accepted := attempt.spec.tries[name].accepted:
                run.record(UserAccepted(accepted))
            failed_holdout = judging.judge_the_files(run)
            measured = run.state.ratchet.latest
            if measured and measured.kept:
                chosen = name
        if is_a_ratchet:
            failed_holdout = judging.judge_the_best(run)
        while chore := pending_chore(run.state):
            loop.CHORES[chore](run)
        closing.conclude(run, endings.on_its_verdict(run.state), failed_holdout)

    state = run.state
    is_judged = state.brought_from in tries and state.ending.outcome not in (*FAULTS, "blocked")
    has_a_winner = state.is_final if is_a_ratchet else is_judged  # no agent can go on with a ratchet's choice
    return run, chosen if has_a_winner else None


def _start_the_final_check(attempt: Attempt, tree: Worktree, chosen: str) -> Run:
    spec = attempt.spec
    places.remove_tree(attempt.journal.folder)
    places.remove_tree(attempt.journal.logs)
    checkout = attempt.set_up(tree, attempt.settings.round_timeout)
    only_judging = {
        "review": False,  # each try has passed its review
        "wrap_up": False,
        "check": "after",  # so that the hold-out does not run on the baseline
        "may_change_nothing": attempt.settings.check == "before",
        "holdout": bool(spec.holdout),
        "holdout_metric": bool(spec.holdout_metric),
    }
    settings = attempt.settings.updated(only_judging)
    if not spec.tries[chosen].files_changed:  # the check was green already, so there is no work to prove
        settings = settings.updated({"proof": False, "hidden_tests": False})
    plan = Plan(settings, checkout.cwd, spec.holdout)
    context = attempt.context(tree, checkout)._replace(shared_budget=lambda: None)
    return start(plan._replace(holdout_metric=spec.holdout_metric), context)


def _accept_the_tests(attempt: Attempt, run: Run, commit: str) -> None:
    _bring_the_tests(attempt, run, commit)
    test_first.judge_the_draft(run)
    if not (run.state.verdict and run.state.verdict.draft):
        raise _tests_are_refused(attempt, run)
    assert attempt.spec.writer
    writers_journal = Journal(attempt.spec.writer.attempt)
    test_first.accept(run, sealed_tests.handed_on(writers_journal.state(), run))
    sealed_tests.unseal_records(writers_journal)


def _bring_the_work(attempt: Attempt, run: Run, name: str) -> None:
    """Put a try's work in place of whatever work is there."""
    tree = run.context.worktree
    assert tree
    base = attempt.spec.base
    commit = _commit_of(attempt, name)
    paths = run.state.baseline.touched.union(attempt.repository.changed_lines(base, commit))
    tree.bring(commit, paths)
    attempt.set_up_for_new_dependencies(tree, base, commit, attempt.settings.round_timeout)
    run.record_brought_work(name)


def _without_a_winner(state: State) -> Stop:
    if state.ending.outcome != "capped" or not state.settings.measure:
        return state.ending
    missed = "reaches the target" if state.ratchet.kept else "is better than the start"
    return state.ending._replace(reason=f"Measured again, one at a time, no try {missed}.")


def _go_on_with_the_winner(attempt: Attempt, context: Context, checked: Checked | None = None) -> State:
    """Resume the final check as a single run: the tester sees the work, and an agent mends what is wrong."""
    state = attempt.journal.state()
    if state.is_final:
        return state
    settings = attempt.settings
    given = attempt.changes_on_resume(settings) | {
        "max": state.round + (settings.max or 0),
        "stuck": settings.stuck,
        "review": settings.review,
        "holdout": attempt.spec.holdout,
        "holdout_metric": attempt.spec.holdout_metric,
    }
    run = driver.reopen(attempt.journal, given, context)
    run.checked = checked
    return attempt.drive_on(run, state)


def _report_on_the_winner(attempt: Attempt, state: State, chosen: str) -> None:
    found = attempt.found
    found.branch = attempt.flows_branch
    found.files_changed = state.files_changed or ()
    found.failure = run_result(state)["failure"]
    found.shown = _shown(attempt, state, attempt.flows_branch)
    attempt.take_note_of(state)

    metric = found.shown["metric"]
    shown_by_the_try = attempt.spec.tries[chosen].shown
    if metric and shown_by_the_try and shown_by_the_try["metric"]:  # the try made the rounds; this run only measured
        metric["kept"] = shown_by_the_try["metric"]["kept"]
        metric["best_round"] = shown_by_the_try["metric"]["best_round"]


def _why_it_wins(attempt: Attempt, chosen: str) -> str:
    tries = attempt.spec.tries
    verified = len(tries)
    if verified == 1:
        return f"{chosen} wins, as the only verified try."
    with_proof = [name for name, part in tries.items() if part.proof != "none"]
    if 0 < len(with_proof) < verified and not attempt.settings.measure:
        return f"{chosen} wins, with the smallest diff among the tries that have proof."
    by = "best number" if attempt.settings.measure else "smallest diff"
    return f"{chosen} wins, with the {by} of {verified} verified tries."
