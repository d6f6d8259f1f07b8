"""Flow files for tests, and what every flow must leave behind."""

import shlex

import tomli_w

from tests.support import LOOP


def write(project, name="flow.toml", **table):
    """Outside the repository, so that it is no uncommitted change."""
    path = project.base / name
    path.write_text(tomli_w.dumps(table))
    return path


def graph(project, nodes, *flags, **top):
    return project.loop("graph", write(project, **top, node=nodes), "--json", *flags)


def start(project, *args):
    return project.start(LOOP, *args, "--json")


def agent(command, until, **more):
    """A node whose agent is a shell command."""
    return {"prompt": "Work.", "agent-cmd": command, "until": until, **more}


def outside(project, name):
    return shlex.quote(str(project.base / name))


def logging(project, command="true"):
    """The command, after noting which part it runs for."""
    return f'echo "$LOOP_PART" >> {outside(project, "log")}; {command}'


def log(project):
    path = project.base / "log"
    return path.read_text().split() if path.exists() else []


def hanging(project, before="true", after="true"):
    """Hangs, with its pid in the file `pid`, until the file `go` exists."""
    go, pid = outside(project, "go"), outside(project, "pid")
    return f"if [ -f {go} ]; then {after}; else {before}; echo $$ > {pid}; exec sleep 600; fi"


def parts(ran):
    assert ran.out, ran
    return {part["name"]: part for part in ran.json["parts"]}


def statuses(ran):
    return {name: part["status"] for name, part in parts(ran).items()}


def files_on(project, branch):
    return set(project.git("ls-tree", "-r", "--name-only", branch).split("\n"))


def loop_branches(project):
    return project.git("for-each-ref", "--format=%(refname:short)", "refs/heads/loop").split()


def worktrees(project):
    return [path.name for path in (project.state / "worktrees").glob("[!.]*")]


def checkout(project):
    """All that no flow may change."""
    refs = [line for line in project.git("for-each-ref").split("\n") if "refs/heads/loop/" not in line]
    files = {path.name: path.read_bytes() for path in project.root.iterdir() if path.is_file()}
    return refs, files, project.git("worktree", "list"), (project.root / ".git/index").read_bytes()


def make_dirty(project):
    project.write("staged", "staged")
    project.git("add", "staged")
    project.write("untracked", "mine")
    return checkout(project)
