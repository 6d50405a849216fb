"""What a bundle knows of a table: bins for each column, and how columns depend on each other."""
