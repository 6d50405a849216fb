"""The metric catalog, and its Prometheus text."""
