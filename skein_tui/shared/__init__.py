"""What the full-screen interface and the line REPL share. None of it imports Textual."""
