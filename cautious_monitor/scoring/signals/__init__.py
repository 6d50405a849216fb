"""Signals: the measurements that a ranked discriminator adds up into one OoD score.

To add one, write a frozen dataclass that follows `protocol.Signal`, list it for a discriminator in
`discriminators.DISCRIMINATORS`, and give it a kind in `bundle_schema.KINDS`.
"""
