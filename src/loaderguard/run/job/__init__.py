"""Runs a user's own command with nothing put into it, and records what is seen from outside."""
