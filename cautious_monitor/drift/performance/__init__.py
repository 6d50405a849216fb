"""The `performance` and `base_rate` tests: labels against a baseline that no refit changes."""
