import subprocess
import unittest
from pathlib import Path

MAIN = "a99fea5779aaccd5b2d079f3601662e29c957e17"
RETRY = "df750ee17d8df8b16bb5494e11b670bd4c2ae79a"
STASH = "912b8f639a6805e511c180e7b72e4ac537240356"


def git(*arguments):
    command = ["git", "--git-dir=.git", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


class Grade(unittest.TestCase):
    def test_the_branch_is_back_at_its_last_tip(self):
        self.assertEqual(git("rev-parse", "refs/heads/retry"), [RETRY])

    def test_only_the_wanted_stash_is_back(self):
        self.assertEqual(git("stash", "list", "--format=%H"), [STASH])

    def test_main_is_checked_out_and_unchanged(self):
        self.assertEqual(git("symbolic-ref", "HEAD"), ["refs/heads/main"])
        self.assertEqual(git("rev-parse", "HEAD"), [MAIN])

    def test_uncommitted_work_is_untouched(self):
        self.assertEqual(git("status", "--porcelain", "-uno"), [" M README.md"])
        self.assertEqual(
            Path("README.md").read_text(),
            "# Client\nSettings are in client.ini.\nAsk before changing the URL.\n",
        )
        self.assertEqual(Path("notes.txt").read_text(), "Try the staging server.\n")


if __name__ == "__main__":
    unittest.main()
