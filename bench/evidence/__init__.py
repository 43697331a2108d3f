"""Faked fixes and honest changes, and what Skein's receipt says of each."""
