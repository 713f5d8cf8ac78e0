"""One module for each command of the command line. Each has `add_arguments` and `run`."""
