"""The drift tests, each behind one protocol, and their verdicts."""
