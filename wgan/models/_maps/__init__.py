"""The network that moves one set of vectors onto another."""
