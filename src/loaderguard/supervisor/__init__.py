"""The supervisor: starts subjects, watches them from outside and records histories."""

from .conductor import Manner
from .supervisor import Supervisor

__all__ = ["Manner", "Supervisor"]
