"""The Grafana boards. `python -m dashboards` writes their JSON."""
