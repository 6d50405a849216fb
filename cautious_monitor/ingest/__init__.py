"""The ways in: each decodes its own format to rows, which `records` then validates."""
