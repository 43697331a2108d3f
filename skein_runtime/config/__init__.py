"""Settings, and the folders in which Skein keeps things."""
