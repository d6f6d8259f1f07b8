"""Reading a number, and telling a gain from noise."""

from random import Random

import pytest

from tests.methods.simulation import simulate
from untilgreen.core.ratchet.figures import Figures, NoFigure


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
