"""A bundle applied to files: evaluate, compare, check, and their reports."""
