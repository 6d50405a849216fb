"""The metric catalog, and its export through prometheus_client."""
