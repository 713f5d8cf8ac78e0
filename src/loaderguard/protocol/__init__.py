"""What the test process and the host both know: events, gates and the folder of a run."""
