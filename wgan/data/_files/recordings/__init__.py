"""From logs and sound files to recordings."""
