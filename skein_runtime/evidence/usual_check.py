"""The command by which a project's files say that it is tested."""

import os
import re
from contextlib import suppress
from pathlib import Path

# The first row whose file holds the pattern wins.
_SIGNS = (
    ("Makefile", r"(?m)^test *:", "make test"),
    ("package.json", r'"test"\s*:\s*"(?!echo )', "npm test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    (".rspec", "", "bundle exec rspec"),
    *((name, "", "{python} -m pytest") for name in ("pytest.ini", "conftest.py")),
    *(
        (name, "pytest", "{python} -m pytest")
        for name in ("pyproject.toml", "tox.ini", "setup.cfg")
    ),
)


def usual_check(folder: Path) -> str | None:
    python = ".venv/bin/python" if os.path.exists(folder / ".venv/bin/python") else "python3"
    for name, pattern, command in _SIGNS:
        with suppress(OSError):
            if re.search(pattern, (folder / name).read_text("utf-8-sig", errors="replace")):
                return command.format(python=python)
    return None
