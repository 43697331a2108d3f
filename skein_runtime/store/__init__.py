"""What a session keeps on disk, with known keys masked."""
