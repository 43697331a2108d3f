"""Running commands, with or without a sandbox."""
