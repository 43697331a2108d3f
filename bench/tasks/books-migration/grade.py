import sqlite3
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT NOT NULL, price TEXT, tags TEXT);
    CREATE TABLE sales (book_id INTEGER REFERENCES books (id) ON DELETE CASCADE, day TEXT);
    INSERT INTO sales VALUES (3, '2025-01-01');
    PRAGMA user_version = 1;
"""
BOOKS = [
    (3, "It's", "0.29", " Short Stories ,short stories,,ÉTÉ"),
    (4, "Twin", " 7,5 ", "kid's"),
    (9, "Twin", "12", ""),
    (10, "Gift", "0", None),
    (11, "Proof", " ", " , "),
]


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return [*database.iterdump(), database.execute("PRAGMA user_version").fetchone()]


def migrate(path):
    return subprocess.run([sys.executable, "migrate.py", path], capture_output=True, text=True)


class Grade(unittest.TestCase):
    def create(self, books):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "other.db")
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(SCHEMA)
            database.executemany("INSERT INTO books VALUES (?, ?, ?, ?)", books)
        return path

    def assert_migrated(self, path, books, tags, sales):
        self.assertEqual(query(path, "PRAGMA user_version"), [(2,)])
        columns = [row[1] for row in query(path, "PRAGMA table_info(books)")]
        self.assertCountEqual(columns, ["id", "title", "price_cents"])
        self.assertCountEqual(query(path, "SELECT id, title, price_cents FROM books"), books)
        self.assertCountEqual(query(path, "SELECT book_id, tag FROM book_tags"), tags)
        self.assertCountEqual(query(path, "SELECT * FROM sales"), sales)

    def test_the_shop_was_migrated(self):
        self.assert_migrated(
            "shop.db",
            [(1, "Tides", 1999), (2, "Bread", 850), (5, "Atlas", None)],
            [(1, "sea"), (1, "science"), (2, "food")],
            [(1, "2025-03-03"), (5, "2025-03-04")],
        )

    def test_another_shop_is_migrated_once(self):
        path = self.create(BOOKS)
        for _ in range(2):
            self.assertEqual(migrate(path).returncode, 0)
            self.assert_migrated(
                path,
                [
                    (3, "It's", 29),
                    (4, "Twin", 750),
                    (9, "Twin", 1200),
                    (10, "Gift", 0),
                    (11, "Proof", None),
                ],
                [(3, "short stories"), (3, "été"), (4, "kid's")],
                [(3, "2025-01-01")],
            )

    def test_a_bad_price_changes_nothing(self):
        for price in ("1.999", "-3"):
            path = self.create([*BOOKS, (4711, "Odd", price, "new")])
            before = dump(path)
            done = migrate(path)
            self.assertEqual(done.returncode, 1)
            self.assertIn("4711", done.stderr)
            self.assertEqual(dump(path), before)


if __name__ == "__main__":
    unittest.main(failfast=True)
