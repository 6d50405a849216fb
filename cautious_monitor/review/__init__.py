"""What to label, and the export of kept records."""
