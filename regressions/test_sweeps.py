"""The sweeps run wherever the regressions do. The plugin makes a test of each."""

from loaderguard.sweeps import SWEEPS

test_loaderguard_sweeps = SWEEPS
