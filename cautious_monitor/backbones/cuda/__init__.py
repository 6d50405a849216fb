"""Shortcuts for CUDA. Each is off until a check at start-up matches it with the plain path."""
