"""Vectors: rows of numbers."""
