"""Sums that merge by addition, and the figures made of them."""
