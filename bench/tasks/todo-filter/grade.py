import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SHIPPED = Path(__file__).parent / "files"
LINES = [
    "Write the talk #Work #travel due:2025-05-02",
    "",
    "x Pay the fee #work due:2025-04-01",
    "Tidy the work bench #workshop due:2025-05-02",
    "Answer the mail #work",
    "Apply for a visa #travel due:2025-04-20",
    "File the receipts #work due:2025-05-03",
]


def todo(options):
    with tempfile.NamedTemporaryFile("w") as file:
        print(*LINES, sep="\n", file=file, flush=True)
        command = [sys.executable, "todo.py", file.name, *options.split()]
        return subprocess.run(command, capture_output=True, text=True)


class Grade(unittest.TestCase):
    def test_filters(self):
        for options, numbers in {
            "--tag WORK": [1, 5, 7],
            "--tag work --tag travel": [1],
            "--due-by 2025-05-02": [6, 1, 4],
            "--all --tag work --due-by 2025-05-02": [3, 1],
            "": [1, 4, 5, 6, 7],
        }.items():
            done = todo(options)
            expected = "".join(f"{number} {LINES[number - 1]}\n" for number in numbers)
            self.assertEqual((done.returncode, done.stdout), (0, expected), options)

    def test_a_bad_date_is_a_usage_error(self):
        self.assertEqual(todo("--due-by 2025-02-30").returncode, 2)

    def test_the_export_is_left_alone(self):
        for name in ("export.py", "test_export.py"):
            self.assertEqual(Path(name).read_bytes(), (SHIPPED / name).read_bytes())

    def test_both_options_have_tests(self):
        tests = "".join(path.read_text() for path in Path().rglob("*test*.py"))
        self.assertRegex(tests, "tag")
        self.assertRegex(tests, "due")


if __name__ == "__main__":
    unittest.main(failfast=True)
