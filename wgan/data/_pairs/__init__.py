"""Paired data: each sample is the outcome of an input, such as a coarse field or a past."""
