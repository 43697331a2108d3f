"""What the release makes of each script."""

from pathlib import Path

from tests.release.record.saving import enter, save_json
from tests.release.scripts import SCRIPTS, play


def record(root):
    played = {}
    for number, name in enumerate(SCRIPTS):
        enter(root / str(number))
        played[name] = play(name, Path.cwd())
    save_json("scripts", played)
