"""Hypothesis state machines over the orderings of iterate, break, reset and shutdown."""
