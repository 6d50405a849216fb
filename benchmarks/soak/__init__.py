"""A long run of everything at once. See __main__.py."""
