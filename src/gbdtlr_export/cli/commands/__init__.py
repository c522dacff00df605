"""One module for each command. Its `run(args)` returns whether every check passed."""
