"""A rule is TOOL:GLOB. It allows or denies the calls of a tool whose subject fits the glob."""

import re

from skein_runtime.errors import SkeinError


def parse_rule(rule: str, place: str = "") -> tuple[str, str]:
    tools, _, pattern = (part.strip(" \t\r\n") for part in rule.partition(":"))
    if len(tools.split()) != 1 or not pattern:
        raise SkeinError(f"The rule {rule!r}{place} is not TOOL:GLOB, such as 'bash:git log*'.")
    if tools.lower() != "fetch":
        return tools.lower(), pattern
    if re.search(r"/|\A[^:]+:[\d*]+\Z", pattern):
        raise SkeinError(
            f"The rule {rule!r}{place} has to name a host alone, with no port or path."
        )
    return "fetch", pattern.lower()
