"""Looking back on a journal: sessions, rows, receipts and display items."""
