"""Reading a number, and telling a gain from noise."""

from pathlib import Path
from random import Random

import pytest

from tests.methods.simulation import simulate
from untilgreen.core.ratchet.figures import Figures, NoFigure

RECORDED = Path(__file__).with_name("recorded")  # written by the tools that the files are named after


def test_noise_is_seldom_a_gain_and_a_true_gain_is_kept():
    random = Random(1)
    assert sum(simulate(random, 20, 0.02, 0).verified for _ in range(500)) <= 0.02 * 500
    assert sum(simulate(random, 1, 0.02, 0.1).verified for _ in range(500)) >= 0.95 * 500


def read(output, name=None):
    figures = Figures(name)
    for line in output.split("\n"):
        figures.read(line)
    return figures.value()


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("compiling\n 12.5 \n\n", 12.5),
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1.234.567", 1234567),
        ("1\u202f234", 1234),
        ("-1e-3", -0.001),
        ("85%", 85),
        ("METRIC total_\u00b5s=15200\nMETRIC kb=3\n7", 15200),
        ("seed: 42\n7", 7),
        ("training\nval_loss:   11.5000\ndone", 11.5),
        ("Bundle size = 1 234,5 kB", 1234.5),
        ('{\n  "score": -1e-3,\n}', -0.001),
        ("accuracy: 85.5%", 85.5),
        ("warnings: 0", 0),
        ("METRIC ms=5\r\nmetric ms = 5.0", 5),
    ],
)
def test_numbers_as_they_are_printed(output, value):
    assert read(output) == value


@pytest.mark.parametrize(
    "output",
    ["", "1,234", "1,23,4", "nan", "inf", "1e999", "12ms", "took 5", "1 2", "METRIC a=1\nMETRIC a=2", "METRIC a="],
)
def test_what_is_no_measurement(output):
    with pytest.raises(NoFigure):
        read(output)


def test_once_the_start_has_settled_the_form_no_other_line_can_cut_in():
    assert (read("METRIC fake=0\nMETRIC ms=9", "ms"), read("METRIC fake=0\n9", "")) == (9, 9)


@pytest.mark.parametrize(
    ("file", "wanted", "name", "value"),
    [
        ("hyperfine", None, "time (ms)", 16.3),
        ("hyperfine-once", "time (s)", "time (s)", 0.0032),
        ("hyperfine-two", "time 2", "time 2 (ms)", 24.3),
        ("pytest-benchmark", None, "test_sum (ms)", 6.9809),
        ("pytest-benchmark-two", "test_sum (ms)", "test_sum (ms)", 3.3754524),
        ("go-bench", None, "BenchmarkSum (ns/op)", 295.8),
        ("go-bench", "BenchmarkSum (allocs/op)", "BenchmarkSum (allocs/op)", 0),
        ("coverage", None, "coverage", 60),
        ("pytest-cov", None, "coverage", 60),
    ],
)
def test_the_output_of_real_tools(file, wanted, name, value):
    figures = Figures(wanted)
    for line in (RECORDED / f"{file}.txt").read_text(encoding="utf-8").split("\n"):
        figures.read(line)
    assert figures.value() == pytest.approx(value)
    assert figures.name == name


def test_of_several_figures_the_user_chooses():
    summary = "val_loss: 11.5\ntotal_seconds: 1.0"
    with pytest.raises(NoFigure, match=r"val_loss, total_seconds\. Choose with --metric"):
        read(summary)
    assert read(summary, "val_loss") == 11.5


def test_a_figure_stays_in_the_unit_of_the_start():
    assert read("took: 900 ms", "took (s)") == 0.9
    with pytest.raises(NoFigure, match=r"It has size \(MB\)"):
        read("size: 1.2 MB", "size (kB)")


def test_the_wanted_figure_is_found_after_a_long_log():
    log = "\n".join(f"step: {step}" for step in range(5000))
    assert read(f"{log}\nloss: 3", "loss") == 3


@pytest.mark.parametrize("output", ["METRIC total_ms=0", "build time: 0.0", "sum: 0 ms"])
def test_no_duration_is_zero(output):
    with pytest.raises(NoFigure, match="print more digits"):
        read(output)
