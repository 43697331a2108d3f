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


def invoke(*words, input=None):
    """Run a `skein` command in this process, which saves a launch."""
    return CliRunner().invoke(main.skein, [*map(str, words)], input, catch_exceptions=False)


def command(*words, input=None):
    """The output of a `skein` command that must succeed."""
    done = invoke(*words, input=input)
    assert done.exit_code == 0, done.output
    return done.stdout


def move_in(source, workspace, home):
    """Put a stored session in place, as if the release had worked in `workspace`.

    Only the headers' root and the names of the checkpoint store and the trust change.
    Tapes keep the old path.
    """
    shutil.copytree(source / "workspace", workspace, symlinks=True, dirs_exist_ok=True)
    for name in ("data", "config"):
        if (source / name).exists():
            shutil.copytree(source / name, home / name, dirs_exist_ok=True)
    (folder,) = home.glob("data/sessions/*")
    old, new = (
        json.dumps(str(root)).encode() for root in (skein_core.load(folder).root, workspace)
    )
    for journal in folder.rglob("session.jsonl"):
        journal.write_bytes(journal.read_bytes().replace(old, new, 1))
    for keyed in (*home.glob("data/checkpoints/*"), *home.glob("config/trusted/*")):
        keyed.rename(keyed.with_name(digest(workspace)[: len(keyed.name)]))
    return folder


def digest(text):
    return hashlib.sha256(str(text).encode()).hexdigest()


def files(folder):
    """Each file's text, each link's target and each empty folder, named as by `ls -F`."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if ".git" in name.parts:
            continue
        if path.is_symlink():
            found[f"{name}@"] = str(path.readlink())
        elif path.is_file():
            found[f"{name}*" if path.stat().st_mode & 0o100 else str(name)] = path.read_text()
        elif not any(path.iterdir()):
            found[f"{name}/"] = ""
    return found


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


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
