"""A seeded fault runner: `python -m tests.faults --help`."""
