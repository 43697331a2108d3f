"""The errors that are shown as they are: one to the user, and one to the model."""


class SkeinError(Exception):
    """Bad usage, settings or surroundings. The message is one line: the cause and the cure."""


class Refusal(Exception):
    """Nothing was done. The message is for the model, and says what to do instead."""
