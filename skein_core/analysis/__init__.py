"""Looking back on a journal: sessions, rows and receipts."""
