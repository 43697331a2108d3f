"""`@path` in a message: how it is written, how it is completed, and what it attaches."""
