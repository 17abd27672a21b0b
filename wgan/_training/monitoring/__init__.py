"""What the leading process watches, writes and shows while training."""
