"""Judges the history of a user's own job."""
