import os
import subprocess
import sys
import tempfile
from contextlib import closing

from skein_runtime.shell.temporary import TemporaryFolder
from tests.runtime.shell.projects import write

KILLED = """
import os, pathlib
from skein_runtime.shell.temporary import TemporaryFolder
folder = TemporaryFolder(pathlib.Path.cwd())
(folder.path / "work/inner").mkdir(parents=True)
(folder.path / "work").chmod(0)
print(folder.path, end="", flush=True)
os.kill(os.getpid(), 9)
"""


def test_the_next_start_removes_only_what_a_kill_left(workspace, outside, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(outside))
    monkeypatch.setattr(tempfile, "tempdir", None)
    write(outside, {"skein-notes/mine": "", "skein-file": ""})
    with closing(TemporaryFolder(workspace)) as in_use:
        killed = subprocess.run([sys.executable, "-c", KILLED], cwd=workspace, capture_output=True)
        assert os.path.isdir(killed.stdout)
        TemporaryFolder(workspace).close()
        assert set(os.listdir(outside)) == {"skein-notes", "skein-file", in_use.path.name}
    assert not in_use.path.exists()
