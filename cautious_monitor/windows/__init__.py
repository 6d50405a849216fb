"""Sliding windows and drift tests over scores and labels. No I/O; `now` is passed in."""
