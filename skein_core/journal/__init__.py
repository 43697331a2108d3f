"""Records as lines of JSON, and reading them from disk."""
