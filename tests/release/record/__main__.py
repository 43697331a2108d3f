"""Writes `../fixtures` with the code of release 0.2.0. From the repository's root:

    git worktree add ../skein-0.2.0 bf4f8b9
    PYTHONPATH=../skein-0.2.0:. .venv/bin/python -P -m tests.release.record [PART]...

The parts are tapes, stored, scripts and programs. Run it to widen a fixture, never to make a
failing test pass. It works in /tmp/project, so that no fixture names anybody's folders.
"""

import importlib
import os
import shutil
import sys
from pathlib import Path

import skein_core

ROOT = Path("/tmp/project")

if not Path(skein_core.__file__).with_name("tape.py").exists():
    sys.exit(f"{skein_core.__file__} is not the release's. Put its checkout first on PYTHONPATH.")
parts = sys.argv[1:] or ["tapes", "stored", "scripts", "programs"]
modules = [importlib.import_module(f"tests.release.record.{part}") for part in parts]
os.environ.clear()
os.environ.update(PATH=os.defpath, HOME=str(ROOT), LANG="C.UTF-8")
for module in modules:
    ROOT.mkdir()
    try:
        module.record(ROOT)
    finally:
        shutil.rmtree(ROOT)
