"""The one path from a scenario to its history, and on to its result."""
