"""loop demo [goodhart|compare]

Run the real loop on a copy of the example shop, against a replayed model: no key
is needed. It uses pi if that is installed, and the built-in agent if not.
  goodhart   a weak check is bought, and a hold-out catches it
  compare    one agent against several
"""

from untilgreen import agents
from untilgreen.cli import common
from untilgreen.core import options, values
from untilgreen.core.errors import UsageError
from untilgreen.core.options import Option
from untilgreen.core.text import did_you_mean, one_line
from untilgreen.demo import basic, compare, goodhart
from untilgreen.demo.stage import Stage

DEMOS = {"goodhart": goodhart, "compare": compare}
OPTIONS = (
    options.switch("live", "use your own model, and spend your tokens"),
    Option("agent", values.choice(*agents.PROGRAMS), "NAME", "pi, omp, claude, codex or builtin"),
    Option("trials", values.count, "N", "for compare: trials of each arm (3)"),
    *options.named("model", "mode", "json"),
)


def main(argv: list[str]) -> int:
    arguments = options.parse(argv, OPTIONS)
    given, name = arguments.values, common.only_word(arguments, "demo")
    if name and name not in DEMOS:
        raise UsageError(f"There is no demo '{one_line(name, 40)}'.{did_you_mean(name, DEMOS)}")
    if "model" in given and not given.get("live"):
        raise UsageError("The replay has one model. To use your own, add --live.")
    if "trials" in given and name != "compare":
        raise UsageError("--trials goes with `loop demo compare`. Add compare, or drop it.")
    demo = DEMOS[name] if name else basic
    passed_on = [f"--{key}={given[key]}" for key in ("model", "mode", "trials") if key in given]
    passed_on += ["--json"] if given.get("json") else []
    try:
        return int(demo.show(Stage(given.get("agent"), given.get("live", False), passed_on, demo.AGENT)))
    except SystemExit as interrupted:  # the run has already said so
        return int(interrupted.code or 0)
