"""Counts each record and label once: the journal and the windows, kept in step."""
