"""What must survive a crash: one SQLite database per model, in the state folder."""
