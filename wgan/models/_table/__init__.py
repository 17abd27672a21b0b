"""The generator for tables."""
