"""What fitting does for a table: chooses and encodes its columns, and sees how they stray."""
