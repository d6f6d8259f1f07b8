"""Call the judge in this process, on a scratch project."""

from msgspec.structs import replace

from untilgreen.core import Settings
from untilgreen.core.done.contract import CHECK_AND_GUARDS, Contract
from untilgreen.core.done.findings import Kind
from untilgreen.judge import Checker, Checks
from untilgreen.judge.baseline import take_baseline
from untilgreen.judge.case import Work
from untilgreen.judge.judge import judge
from untilgreen.system import Checkout, Workspace, unconfined


def checks_of(project, until=("./verificar.sh",), **settings):
    checkout = Checkout(project.root, Workspace(project.root), env=project.env, policy_for=unconfined)
    return Checks(Checker(checkout, Settings(until=until).updated(settings)))


def do(project, script):
    ran = project.run("sh", "-c", script)
    assert "not found" not in ran.err, ran


def judge_the_checkout(checks, baseline):
    """Put the files as they are to the check and the guards."""
    work = Work(checks.checkout.snapshot(), baseline.originals)
    return judge(checks, baseline, work, Contract(CHECK_AND_GUARDS))


def judgement_on(project, work, **settings):
    """Take the baseline, do the work, and judge the tree."""
    checks = checks_of(project, **settings)
    baseline, _ = take_baseline(checks)
    do(project, work)
    touched = frozenset(checks.files.snapshots.changes(baseline.originals, checks.checkout.snapshot()))
    return judge_the_checkout(checks, replace(baseline, touched=touched))


def verdict_on(project, work, **settings):
    return judgement_on(project, work, **settings).verdict


def dodge_in(verdict):
    finding = verdict.finding(Kind.DODGED)
    return finding.text if finding else ""
