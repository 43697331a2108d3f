"""The tools that touch the world. Those that only read the journal or steer it are in the core."""
