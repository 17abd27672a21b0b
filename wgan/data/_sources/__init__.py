"""The sources that `configs/data/` names: each reads files, and gives them to its kind."""
