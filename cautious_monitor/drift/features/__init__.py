"""The `features` drift test: which columns of a table have changed, and how."""
