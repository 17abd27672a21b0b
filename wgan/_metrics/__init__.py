"""Measures of sample quality. docs/evaluation.md defines each one."""
