"""What the model sees, rebuilt from the journal."""
