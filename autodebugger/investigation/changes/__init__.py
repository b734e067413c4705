"""What changed? A failure set against earlier runs, commits, a working instance, or itself."""
