"""Progress, questions and the REPL, in plain lines."""
