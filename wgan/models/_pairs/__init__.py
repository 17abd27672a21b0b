"""Generators for paired data."""
