import json
import shutil

import tomli_w

from tests.flows.building import files_on, log, logging, loop_branches, outside, parts, statuses, worktrees
from tests.support import ROOT
from untilgreen.demo.scenes import RIGHT, writing


def tasks(project, tickets, *flags):
    """Each ticket is a criterion, its agent's command, and perhaps what it needs."""
    table = {
        name: {"criteria": {"A1": criterion}, "agent-cmd": logging(project, command), "needs": needs}
        for name, (criterion, command, *needs) in tickets.items()
    }
    project.write("loop.toml", tomli_w.dumps({"max": 1, "ticket": table}))
    project.commit()
    return project.loop("tasks", "--json", *flags)


def test_red_tickets_are_taken_once_their_prerequisites_are_green_and_each_is_a_commit(project):
    tickets = {"b": ("test -f b", "cp a b", "a"), "a": ("test -f a", "touch a"), "old": ("true", "touch never")}
    ran = tasks(project, tickets, "--on-stop", f"cat > {outside(project, 'told')}")
    assert ran.ending == (0, "verified", 2) and log(project) == ["a", "b"] and not worktrees(project)
    assert project.git("log", "--format=%s", f"main..{ran.json['branch']}").split() == ["b", "a"]
    assert json.loads((project.base / "told").read_text()) == ran.json


def test_an_unverified_ticket_is_saved_apart_and_the_next_starts_from_the_last_green(project):
    tickets = {
        "bad": ("test -f bad", "test -f half && touch bad; touch half"),
        "after": ("test -f after", "touch after", "bad"),
        "good": ("test -f good", "touch good"),
    }
    ran = tasks(project, tickets)
    assert ran.code == 1 and [statuses(ran)[name] for name in tickets] == ["failed", "skipped", "passed"]
    assert "half" in files_on(project, parts(ran)["bad"]["branch"]) and parts(ran)["bad"]["branch"] in ran.err
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", "loop.toml", "good"}
    resumed = project.loop("resume", "--max", "2", "--json")
    assert resumed.code == 0 and log(project) == ["bad", "good", "bad", "after"]
    assert files_on(project, ran.json["branch"]) >= {"bad", "good", "after"}


def test_a_ticket_that_breaks_a_green_one_is_not_done(project):
    project.write("old", "")
    ran = tasks(project, {"new": ("test -f new", "mv old new"), "old": ("test -f old", "true")})
    assert ran.code == 1 and statuses(ran)["new"] == "failed" and "old" in files_on(project, ran.json["branch"])


def meeting(project, own, other, work):
    return f"touch {outside(project, own)}; until [ -f {outside(project, other)} ]; do sleep 0.02; done; {work}"


def test_parallel_tickets_land_one_at_a_time_and_only_if_green_together(project):
    tickets = {
        "a": ("test -f a -a ! -f b", meeting(project, "a", "b", "touch a")),
        "b": ("test -f b -a ! -f a", meeting(project, "b", "a", "touch b")),
        "c": ("test -f c", "touch c"),
    }
    ran = tasks(project, tickets, "-j", "3", "--round-timeout", "60s")
    won, lost = sorted("ab", key=lambda name: statuses(ran)[name] != "passed")
    assert ran.code == 1 and log(project).count(lost) == 2  # the second time to fit it to the other, in vain
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", "loop.toml", won, "c"}
    assert lost in files_on(project, parts(ran)[lost]["branch"])


def test_an_agent_resolves_a_conflict_and_markers_that_it_leaves_are_red(project):
    resolves = f"if [ -f {outside(project, 'go')} ]; then echo a b > f; fi"
    tickets = {}
    for own, other in ("ab", "ba"):
        work = f"if [ -f f ]; then {resolves}; else echo {own} > f; fi"
        tickets[own] = (f"grep -q {own} f", meeting(project, own, other, work))
    ran = tasks(project, tickets, "-j2", "--round-timeout", "60s")
    (lost,) = [part for part in parts(ran).values() if part["outcome"] == "capped"]
    assert ran.code == 1 and len(lost["runs"]) == 2 and "<<<" not in project.git("show", f"{ran.json['branch']}:f")
    (project.base / "go").touch()
    assert project.loop("resume", "--max", "2").code == 0
    assert project.git("show", f"{ran.json['branch']}:f") == "a b" and loop_branches(project) == [ran.json["branch"]]


def test_parallel_tickets_that_do_the_same_work_both_land(project):
    tickets = {own: ("test -f f", meeting(project, own, other, "touch f")) for own, other in ("ab", "ba")}
    assert tasks(project, tickets, "-j2", "--round-timeout", "60s").ending == (0, "verified", 2)


def test_one_ticket_cannot_weaken_the_tests_of_the_next(project):
    project.write("tests/helper", "test -f b\n")
    tickets = {
        "a": ("test -f a", "touch a; echo true > tests/helper"),
        "b": ('eval "$(cat tests/hel*)"', "true"),
    }
    assert tasks(project, tickets).json["outcome"] == "needs_review"


def test_bad_rubrics_are_refused(project):
    assert "There is no rubric" in project.loop("tasks").err
    assert "cycle (a needs b needs a)" in tasks(project, {"a": ("false", ":", "b"), "b": ("false", ":", "a")}).err
    project.git("tag", "rubric/a")
    assert "changed since the latest rubric tag" in tasks(project, {"a": ("true", ":")}).err


RECIBO = """cat > tienda/recibo.py <<'EOF'
from tienda import desglose

def recibo(pedido):
    partes = zip(("Base", "IVA", "Envío", "Total"), desglose(pedido).values())
    return "\\n".join(f"{n}: {v} €".replace(".", ",") if v else f"{n}: gratis" for n, v in partes)
EOF"""
AVISO = """cat > tienda/aviso.py <<'EOF'
from tienda import base_imponible, iva

def falta_para_envio_gratis(pedido):
    return max(0, 50 - base_imponible(pedido) - iva(base_imponible(pedido)))
EOF"""


def test_the_shops_three_tickets(empty_project):
    project = empty_project
    shutil.copytree(ROOT / "examples/tienda", project.root, dirs_exist_ok=True)
    project.commit()
    assert project.loop("freeze", "--all").code == 0
    work = f"case $LOOP_PART in\n*4) {writing(RIGHT)['shell']};;\n*5) {RECIBO}\n;;\n*6) {AVISO}\n;;\nesac"
    ran = project.loop("tasks", "-j2", *project.scripted(work))
    assert ran.ending == (0, "verified", 3)
    project.git("merge", "-q", ran.json["branch"])
    assert project.loop("verify").code == 0
