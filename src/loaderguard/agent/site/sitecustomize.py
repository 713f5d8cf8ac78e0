"""Starts the agent in each Python process of an audited job, and then steps aside.

Any interpreter on the job's PATH imports this file, so it has only the plainest syntax.
"""

import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != _here]

if os.environ.get("LOADERGUARD_RECORDS") and sys.version_info >= (3, 7):
    # The job may have a loaderguard of its own, so ours goes by another name.
    sys.modules["_loaderguard"] = _package = type(sys)("_loaderguard")
    _package.__path__ = [os.path.dirname(os.path.dirname(_here))]
    __import__("_loaderguard.agent.startup")

# The job's own module of this name still runs. If it has none, `site` expects the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
