"""Thin Ray actors around the scorer and the aggregator, and the pipeline through them."""
