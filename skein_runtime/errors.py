"""The one error that frontends show as it is."""


class SkeinError(Exception):
    """Bad usage, settings or surroundings. The message is one line: the cause and the cure."""
