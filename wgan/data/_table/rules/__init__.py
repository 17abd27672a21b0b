"""Rules between columns: stating them, finding them, and keeping them in samples."""
