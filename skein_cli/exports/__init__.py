"""A session in the formats of `skein export`, one file a format."""
