"""From settings and keys to a connection."""
