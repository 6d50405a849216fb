"""Calibrators, discriminators, h, and the bundle that holds them."""
