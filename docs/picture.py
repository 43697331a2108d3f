"""Draws docs/tui.svg: the real interface, at the end of the recorded demo."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import anyio

from skein_cli.commands.demo import Recording
from skein_cli.commands.interactive import wired
from skein_cli.wiring import Options
from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_runtime import Agent
from skein_tui.app import Skein

DOCS = Path(__file__).parent
EXAMPLES = DOCS.parent / "examples"


async def draw(workspace: Path) -> str:
    records = read_journal(EXAMPLES / "journal")
    request = next(record.text for record in records if isinstance(record, e.UserSaid))
    check = next(record.check for record in records if isinstance(record, e.Configured))
    async with Agent(Recording(records), workspace, check=check, yes=True) as agent:
        await agent.run(request)
        app = Skein(*wired(agent, Options()))
        app.ansi_color = False  # a picture has no terminal to take its colours from
        async with app.run_test(size=(150, 33)) as pilot:
            await pilot.pause(0.5)
            return app.export_screenshot(title="skein")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        os.environ.update(HOME=str(home), PATH=path)
        os.environ.update(SKEIN_DATA_DIR=str(home / "data"), SKEIN_CONFIG_DIR=str(home / "config"))
        os.environ.pop("NO_COLOR", None)
        shutil.copytree(EXAMPLES / "demo" / "project", home / "whenfree")
        picture = anyio.run(draw, home / "whenfree")
    # The export links to a font on the web, which a README may not load.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "Menlo, DejaVu Sans Mono, Consolas,")
    picture = picture.replace("<text ", '<text xml:space="preserve" ')  # some viewers trim spaces
    (DOCS / "tui.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
