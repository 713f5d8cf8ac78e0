"""What only the checkout needs. Fixtures, markers and options for users are in the plugin."""

import gc
import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_finish():
    """The tests live until the end, so no later collection or forked child should walk them."""
    gc.collect()
    gc.freeze()
