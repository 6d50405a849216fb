"""The HTTP routes, and the process that serves them."""
