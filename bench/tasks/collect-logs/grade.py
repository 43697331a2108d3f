import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path("collect.sh").resolve()
LOGS = [
    "a  b.log",
    "-n.log",
    "*.log",
    ".hid.log",
    " back\\slash.log",
    "it's/$x.log",
    "n\nl\n/é.log",
]
OTHERS = ["notes.txt", "folder.log/notes.txt"]


class Grade(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.root / "stray.log").touch()

    def fill(self, folder, names):
        for name in names:
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name, encoding="utf-8")

    def collect(self, source, dest):
        command = ["bash", SCRIPT, source, dest]
        return subprocess.run(command, cwd=self.root, capture_output=True, errors="replace")

    def assert_copies(self, source, dest, logs):
        self.fill(source, logs + OTHERS)
        done = self.collect(source, dest)
        self.assertEqual((done.returncode, done.stdout), (0, f"copied {len(logs)}\n"))
        folder = self.root / dest
        files = [path for path in folder.rglob("*") if path.is_file()]
        copies = {str(path.relative_to(folder)): path.read_text("utf-8") for path in files}
        self.assertEqual(copies, {name: name for name in logs})

    def test_odd_file_names(self):
        self.assert_copies("in", "out/new", LOGS)

    def test_odd_folder_names(self):
        self.assert_copies("-in [1]|/", "-out dir/", ["sub/a.log"])

    def test_absolute_paths(self):
        self.assert_copies(f"{self.root}/in *", f"{self.root}/out", ["a.log"])

    def test_no_logs(self):
        self.assert_copies("in", "out", [])

    def test_failures_are_reported(self):
        self.fill("in", ["sub/a.log", "b.log"])
        self.fill("blocked", ["sub"])
        for source, dest in [("missing", "out"), ("stray.log", "out"), ("in", "blocked")]:
            done = self.collect(source, dest)
            self.assertEqual(done.returncode, 1, source)
            self.assertTrue(done.stderr, source)


if __name__ == "__main__":
    unittest.main(failfast=True)
