"""Call the verifier in this process, on a scratch project."""

from msgspec.structs import replace

from untilgreen.core import Settings
from untilgreen.judge import Checker, Verifier
from untilgreen.system import Checkout, Workspace


def verifier_of(project, until=("./verificar.sh",), **settings):
    checkout = Checkout(project.root, Workspace(project.root), env=project.env)
    return Verifier(Checker(checkout, Settings(until=until).updated(settings)))


def do(project, script):
    ran = project.run("sh", "-c", script)
    assert "not found" not in ran.err, ran


def verdict_on(project, work, **settings):
    """Take the baseline, do the work, and judge the tree."""
    verifier = verifier_of(project, **settings)
    baseline, _ = verifier.baseline()
    do(project, work)
    tree = verifier.checker.checkout.snapshot()
    touched = frozenset(verifier.files.snapshots.changes(baseline.originals, tree))
    return verifier.verify(tree, replace(baseline, touched=touched))
