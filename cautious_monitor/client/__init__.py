"""For the user's serving code. Imports no Ray, SciPy, scikit-learn or torch."""

from cautious_monitor.client.client import Client, Result
from cautious_monitor.client.outbox import Counts

__all__ = ["Client", "Counts", "Result"]
