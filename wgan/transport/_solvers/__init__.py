"""The solvers. They see detached tensors with a leading axis of problems."""
