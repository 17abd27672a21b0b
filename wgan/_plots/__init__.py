"""Pictures and pages. Only this package knows matplotlib, and `thumbnails` does without it."""
