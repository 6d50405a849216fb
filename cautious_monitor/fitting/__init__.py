"""Fitting a bundle, and judging one: fit, evaluate, compare and their reports."""
