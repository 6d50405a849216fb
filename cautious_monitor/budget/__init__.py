"""Keeps an error budget on live traffic: moves the threshold, and says whether it holds."""
