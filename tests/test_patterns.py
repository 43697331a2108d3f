"""What the source's regular expressions must do without."""

import re
from pathlib import Path


def test_no_group_is_repeated_possessively():
    """Before Python 3.11.5, as in Debian 12, that can match wrongly. `(?>(?:…)*)` does not."""
    files = list(Path(__file__).parents[1].glob("skein_*/**/*.py"))
    found = [file.name for file in files if re.search(r"\)[*+?]\+", file.read_text("utf-8"))]
    assert files and not found
