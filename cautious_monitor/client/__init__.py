"""For the user's serving code. Imports no Ray, SciPy, scikit-learn or torch."""

from cautious_monitor.client.client import Client
from cautious_monitor.client.outbox import Counts
from cautious_monitor.client.results import Result

__all__ = ["Client", "Counts", "Result"]
