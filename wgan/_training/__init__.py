"""Training: options, batches, one step, the loop, and what it reports."""
