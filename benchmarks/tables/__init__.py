"""Tables, beside Evidently: `python -m benchmarks.tables TABULAR`."""
