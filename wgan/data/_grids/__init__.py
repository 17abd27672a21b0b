"""Signals and fields: real numbers on a grid of one or two axes, in any number of channels."""
