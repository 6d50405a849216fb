"""From arrays or files of records to a bundle."""
