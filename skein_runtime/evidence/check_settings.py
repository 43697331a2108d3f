"""What the user, or a project's settings, say about the check."""

from attrs import frozen


@frozen
class CheckSettings:
    command: str | None = None
    report: str = ""  # a glob of the JUnit files that it writes
    allow_old_failures: bool = False
