"""Writes `../fixtures` with the code of a release. From the repository's root:

    mkdir ../release && git archive COMMIT 'skein_*' | tar -x -C ../release
    PYTHONPATH=../release:. .venv/bin/python -P -m tests.release.record PART...

The parts tapes, stored, scripts and programs take commit bf4f8b9, which wrote format 1. For
programs, add docs and examples to the archive. The part format2 takes abe6e5c, and bubblewrap.

Run it to widen a fixture, never to make a failing test pass. It works in /tmp/project, so that no
fixture names anybody's folders.
"""

import importlib
import os
import shutil
import sys
from pathlib import Path

import skein_core
from tests.release.reading import FIXTURES

ROOT = Path("/tmp/project")
FORMATS = {"tapes": 1, "stored": 1, "scripts": 1, "programs": 1, "format2": 2}

parts = sys.argv[1:]
if not parts or not FORMATS.keys() >= set(parts):
    sys.exit(f"Name the parts to record: {', '.join(FORMATS)}.")
is_this_checkout = Path(skein_core.__file__).resolve().parents[1] == FIXTURES.parents[2]
if is_this_checkout or any(FORMATS[part] != skein_core.events.FORMAT for part in parts):
    sys.exit(f"{skein_core.__file__} is not the release's. Put its code first on PYTHONPATH.")
modules = [importlib.import_module(f"tests.release.record.{part}") for part in parts]
os.environ.clear()
os.environ.update(PATH=os.defpath, HOME=str(ROOT), LANG="C.UTF-8")
for module in modules:
    ROOT.mkdir()
    try:
        module.record(ROOT)
    finally:
        shutil.rmtree(ROOT)
