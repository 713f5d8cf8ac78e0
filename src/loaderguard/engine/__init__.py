"""What each command does, as a stream of typed events. Read `events.py` and `command.py` first."""
