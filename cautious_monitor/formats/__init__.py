"""Bytes and files to rows, and back. Nothing here opens a socket."""
