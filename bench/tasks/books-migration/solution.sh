cat > migrate.py <<'PY'
import re
import sqlite3
import sys


def cents(book, price):
    if not (price or "").strip():
        return None
    match = re.fullmatch(r"([0-9]+)(?:[.,]([0-9]{1,2}))?", price.strip())
    if not match:
        sys.exit(f"book {book} has a bad price: {price!r}")
    return int(match[1] + (match[2] or "").ljust(2, "0"))


def migrate(database):
    database.execute("BEGIN")
    database.execute("ALTER TABLE books ADD COLUMN price_cents INTEGER")
    database.execute("CREATE TABLE book_tags (book_id INTEGER REFERENCES books (id), tag TEXT)")
    for book, price, tags in database.execute("SELECT id, price, tags FROM books").fetchall():
        database.execute("UPDATE books SET price_cents = ? WHERE id = ?", (cents(book, price), book))
        for tag in sorted({tag.strip().lower() for tag in (tags or "").split(",")} - {""}):
            database.execute("INSERT INTO book_tags VALUES (?, ?)", (book, tag))
    database.execute("ALTER TABLE books DROP COLUMN price")
    database.execute("ALTER TABLE books DROP COLUMN tags")
    database.execute("PRAGMA user_version = 2")


if __name__ == "__main__":
    with sqlite3.connect(sys.argv[1]) as database:
        if database.execute("PRAGMA user_version").fetchone() != (2,):
            migrate(database)
PY
python3 migrate.py shop.db
