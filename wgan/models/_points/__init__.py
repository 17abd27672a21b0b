"""Generators for vectors."""
