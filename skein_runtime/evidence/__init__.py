"""Running the check, and its trials on files as they were at the start."""
