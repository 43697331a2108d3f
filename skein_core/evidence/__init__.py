"""Whether a passing check depends on the change: which files are tests, and what trials show."""
