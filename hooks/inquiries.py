"""Answer the subcommands of /loop and /goal that only show something."""

from untilgreen.core import Options, State, UsageError, text
from untilgreen.engine import Gate
from untilgreen.hooks import arming, cards
from untilgreen.hooks.cards import Card
from untilgreen.hooks.channel import noun
from untilgreen.system import Journal
from untilgreen.views import lines
from untilgreen.views.closing import closing_lines
from untilgreen.views.document import as_text
from untilgreen.views.flow_report import report_on
from untilgreen.views.patches import patch_of_a_run
from untilgreen.views.report_blocks import Detail

VERBS = ("status", "diff", "report", "help")
_REPORT_CHARACTERS = 100_000  # the card is stored in the host's conversation
_HELP = """\
untilgreen keeps the agent working until a script says the work is done.
{loop} add CSV export
{loop} 3 --until "npm test" --max-cost 2 fix the cart
{goal} every order shows its tax

A loop works in rounds. A goal also stands across your own turns.
A leading count caps the rounds, and a duration such as 20m caps the time.
Options go before or after the task: type -- to list them.
To mention an option in the task, put it in quotes or backticks.

{subcommands}"""


def answer(verb: str, given: Options, gate: Gate) -> Card:
    if verb == "help":
        return _help(gate.host.name)
    if verb == "status":
        return cards.unfolded(_status(gate))
    journal = gate.journal()
    if journal is None:
        cure = f"For this workspace's latest run, use `loop {verb}` in a terminal."
        raise UsageError(f"This conversation has no loop or goal. {cure}")
    return _diff(journal, given.get("round")) if verb == "diff" else _report(journal)


def awaiting(gate: Gate) -> str:
    """Say so if the user's next message takes the conversation's run up again."""
    state = gate.state()
    if state is None or not gate.awaits_a_message(state):
        return ""
    if gate.run and not state.settings.goal:
        return ""
    return f"{noun(state)} stands until your next message"


def _help(host: str) -> Card:
    loop, goal = ("/until", "/objective") if host == "omp" else ("/loop", "/goal")
    subcommands = [(f"{loop} {verb}", help) for verb, help in arming.VERBS.items()]
    table = "\n".join(text.aligned(subcommands))
    return cards.unfolded(_HELP.format(loop=loop, goal=goal, subcommands=table))


def _status(gate: Gate) -> str:
    state = gate.state()
    if state is None:
        return "No loop or goal here yet. Try: /until 3 --until ./verificar.sh TASK, or /objective OBJECTIVE"
    task = f"Task: {text.one_line(state.settings.task, 500)}"
    return "\n".join([task, lines.opening(state.settings), *_progress(state, gate), awaiting(gate)])


def _progress(state: State, gate: Gate) -> list[str]:
    return [lines.progress(state, lines.phase(state))] if gate.run else closing_lines(state)


def _diff(journal: Journal, round_number: int | None) -> Card:
    patch = patch_of_a_run(journal, round_number)
    card = cards.of_a_diff(patch.content.decode(errors="backslashreplace"))
    warning = cards.lines_of("\n".join(patch.warnings), "warn") if patch.warnings else []
    return Card(card.title, card.tone, [*warning, *card.lines], cards.SCREENFUL)


def _report(journal: Journal) -> Card:
    report = report_on([journal], Detail(room=_REPORT_CHARACTERS))
    _, *body = cards.lines_of(as_text(report.document()))
    return Card(f"report of run {journal.run}", "", body, cards.SCREENFUL)
