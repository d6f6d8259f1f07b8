"""Add the seconds that are listed in the file $TEST_CLOCK to this process's clocks."""

import os
import time

JUMPS = os.environ.get("TEST_CLOCK")


def moved_forward(real_clock):
    def clock():
        with open(JUMPS, "rb") as jumps:
            return real_clock() + sum(map(int, jumps))

    return clock


if JUMPS:
    time.time = moved_forward(time.time)
    time.monotonic = moved_forward(time.monotonic)
