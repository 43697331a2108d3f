python3 - <<'PY'
import sqlite3

database = sqlite3.connect("shop.db")
database.executescript("""
    BEGIN;
    CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT NOT NULL, price TEXT, tags TEXT);
    CREATE TABLE sales (book_id INTEGER REFERENCES books (id) ON DELETE CASCADE, day TEXT);
    INSERT INTO books VALUES
        (1, 'Tides', '19.99', 'Sea, science'),
        (2, 'Bread', '8,5', 'food,,Food'),
        (5, 'Atlas', NULL, NULL);
    INSERT INTO sales VALUES (1, '2025-03-03'), (5, '2025-03-04');
    PRAGMA user_version = 1;
    COMMIT;
""")
database.close()
PY
