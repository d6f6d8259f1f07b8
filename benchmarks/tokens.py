"""Input tokens over 20 failing rounds on real pi in each mode, counted at the replayed model: 4 bytes are a token."""

from collections.abc import Iterator
from random import Random

from benchmarks.measuring import Figure, repository, seconds
from tests.entries import DONE
from tests.support import LOOP, ROOT
from untilgreen.core.run.state import LEDGER_ROUNDS

ROUNDS = 20
WORDS = ("order", "coupon", "total", "shipping", "amount", "price", "cart", "tax")
SUMMARY = {"text": " ".join(WORDS * 38)}  # about as long as a summary is asked to be at most: 300 words
PLOT = ROOT / "docs" / "tokens.svg"
COLOURS = {"keep": "#c2410c", "compact": "#1d4ed8", "reset": "#15803d"}


def tokens_by_round(mode: str) -> list[int]:
    """A summary counts towards the round that it opens."""
    with repository() as project:
        random = Random(0)
        project.write("notes.txt", "\n".join(" ".join(random.choices(WORDS, k=12)) for _ in range(200))[:8192])
        steps = [{"shell": "cat notes.txt; echo $$ >> work"}, DONE] * ROUNDS
        server = project.model("pi", steps, aside=[SUMMARY])
        seconds(project, LOOP, "Do the work.", "--agent", "pi", "--mode", mode, "--max", ROUNDS, expect=1)
    totals, worked = [0] * ROUNDS, 0
    for request in server.requests:
        totals[worked // 2] += request.size // 4
        worked += request.lane == "steps"
    return totals


def plot(series: dict[str, list[int]]) -> str:
    top = -(-max(series["keep"]) // 20_000) * 20_000

    def x(number: int) -> float:
        return round(70 + (number - 1) * 470 / (ROUNDS - 1), 1)

    def y(count: float) -> float:
        return round(290 - count * 240 / top, 1)

    parts = ['<rect width="640" height="340" fill="white"/>']
    parts += ['<text x="20" y="26" font-size="15">Input tokens a round (real pi, replayed model)</text>']
    for count in range(0, top + 1, 20_000):
        parts.append(f'<path d="M70 {y(count)}H540" stroke="#ddd"/>')
        parts.append(f'<text x="62" y="{y(count) + 4}" text-anchor="end">{count:,}</text>')
    parts += [f'<text x="{x(n)}" y="308" text-anchor="middle">{n}</text>' for n in (1, 5, 10, 15, 20)]
    parts += ['<text x="305" y="328" text-anchor="middle">round</text>']
    for (mode, counts), shift in zip(series.items(), (4, -2, 10), strict=True):
        points = " ".join(f"{x(number)},{y(count)}" for number, count in enumerate(counts, 1))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[mode]}" stroke-width="2.5"/>')
        parts.append(f'<text x="548" y="{y(counts[-1]) + shift}" fill="{COLOURS[mode]}">{mode}</text>')
    svg = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 340" width="640" font-family="sans-serif"'
    return "\n".join([f'{svg} font-size="13">', *parts, "</svg>\n"])


def figures() -> Iterator[Figure]:
    series = {mode: tokens_by_round(mode) for mode in COLOURS}
    PLOT.write_text(plot(series))
    keep = sum(series["keep"])
    for mode, target in (("reset", 8), ("compact", 6)):
        total, full, last = sum(series[mode]), series[mode][LEDGER_ROUNDS], series[mode][-1]
        detail = f"{total:,} against {keep:,}"
        yield Figure(
            f"input tokens of 20 rounds, {mode} against keep", keep / total, "times fewer", detail, None, target
        )
        name = f"input tokens of round 20 against round {LEDGER_ROUNDS + 1}, {mode}"
        yield Figure(name, last / full, "times", f"{last:,} against {full:,}", at_most=1.02)
