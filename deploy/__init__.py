"""Configuration for Prometheus, Alertmanager, Compose and Kubernetes, and a local stack."""
