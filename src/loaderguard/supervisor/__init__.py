"""The supervisor: starts subjects, watches them from outside and records histories."""

from .supervisor import Supervisor

__all__ = ["Supervisor"]
