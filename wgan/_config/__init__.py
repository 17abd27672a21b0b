"""Configuration: overrides, composition with Hydra, checks, and building components."""
