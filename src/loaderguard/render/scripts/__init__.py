"""A bug as a script that a maintainer would type: the steps, and one check for this bug.

Its exit status is 1 while the bug is there, 0 once it is gone, and 2 if anything else fails.
"""

from .plan import NoScriptError, Plan
from .render import render_script

__all__ = ["NoScriptError", "Plan", "render_script"]
