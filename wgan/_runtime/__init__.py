"""What every layer needs: errors, files, devices, randomness and processes."""
