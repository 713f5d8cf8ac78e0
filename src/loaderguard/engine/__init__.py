"""What each command does, as a stream of typed events."""
