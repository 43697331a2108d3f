"""Run by .ci/installs, in a venv that has only skein_core: does the core work without the agent?

With `--notebook`, it also runs examples/replay.ipynb, which needs pandas and matplotlib.
"""

import importlib
import importlib.util
import json
import os
import pkgutil
import sys
from pathlib import Path

import skein_core

ROOT = Path(__file__).resolve().parent.parent
JOURNALS = ("tests/core/fixtures/format-1", "tests/core/fixtures/format-2", "examples/journal")

assert Path(skein_core.__file__).is_relative_to(sys.prefix), "this is not the installed core"
assert importlib.util.find_spec("skein_runtime") is None, "the agent is installed too"

for module in pkgutil.walk_packages(skein_core.__path__, "skein_core."):
    importlib.import_module(module.name)

for journal in JOURNALS:
    session = skein_core.load(ROOT / journal)
    matches = [tape.digest == call.tape for call, tape in session.tapes()]
    assert matches and all(matches), f"{journal}: a tape differs from its recorded digest"
    assert session.calls() and str(session.units[-1].receipt), journal

if "--notebook" in sys.argv:
    os.chdir(ROOT / "examples")
    os.environ["MPLBACKEND"] = "agg"
    names: dict[str, object] = {}
    for cell in json.loads(Path("replay.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
