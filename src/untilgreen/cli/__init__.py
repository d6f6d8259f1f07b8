"""The command line."""

import gc

# By default, a tenth of each start goes on looking for garbage among the modules that it loads.
gc.set_threshold(100_000)
