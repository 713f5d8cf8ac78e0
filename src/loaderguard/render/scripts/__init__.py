"""A failure as a script that needs only the target, fit for an upstream bug report."""

from .render import render_script

__all__ = ["render_script"]
