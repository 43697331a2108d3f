"""How the tests read the fixtures and Skein. The recorder reads the release in the same way."""

import hashlib
import inspect
import json
import math
import shutil
import tarfile
from pathlib import Path

from click.testing import CliRunner

import skein_core
from skein_cli import main

FIXTURES = Path(__file__).resolve().parent / "fixtures"


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def unpack(name, folder):
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        # Python 3.11.0 to 3.11.3 have no filters, and later ones warn without one.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder)
    return folder


def command(*words, input=None):
    """The output of a `skein` command that must succeed. In this process, which saves a launch."""
    done = CliRunner().invoke(main.skein, [*map(str, words)], input, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def move_in(source, workspace, data):
    """Put a stored session in place, as if the release had worked in `workspace`.

    Only the header's root and the name of the checkpoint store change. Tapes keep the old path.
    """
    shutil.copytree(source / "workspace", workspace, symlinks=True, dirs_exist_ok=True)
    shutil.copytree(source / "data", data, dirs_exist_ok=True)
    (journal,) = data.glob("sessions/*/session.jsonl")
    old = json.dumps(skein_core.load(journal).root).encode()
    journal.write_bytes(journal.read_bytes().replace(old, json.dumps(str(workspace)).encode(), 1))
    (store,) = data.glob("checkpoints/*")
    store.rename(store.with_name(hashlib.sha256(bytes(workspace)).hexdigest()[: len(store.name)]))
    return journal.parent


def files(folder):
    """Each file's text, by its path with a * after that of a program."""
    return {
        f"{path.relative_to(folder)}{'*' * bool(path.stat().st_mode & 0o100)}": path.read_text()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def units(session):
    return [
        [u.number, u.operation, u.request, u.outcome, u.report, [*u.route], [*u.changed]]
        for u in session.units
    ]


def table(rows, columns):
    """Only these columns, since a later release may add some."""

    def cell(value):
        if isinstance(value, float):
            return None if math.isnan(value) else round(value, 6)
        return value if isinstance(value, int | str) else value.isoformat()

    return [[cell(row[column]) for column in columns] for row in rows]


def parameters(function):
    """The names that it takes by position, those only by keyword, and those that it needs."""
    taken = inspect.signature(function).parameters.values()
    return {
        "positional": [p.name for p in taken if p.kind <= p.POSITIONAL_OR_KEYWORD],
        "keyword": [p.name for p in taken if p.kind > p.POSITIONAL_OR_KEYWORD],
        "required": [p.name for p in taken if p.default is p.empty],
    }
