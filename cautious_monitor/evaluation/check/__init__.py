"""`check`: the server's drift tests, run over files on the records' own times."""
