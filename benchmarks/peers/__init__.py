"""Comparisons with other tools, each run as `python -m benchmarks.peers.NAME TASKS`.

A peer is installed on first use, into an environment of its own under `.venv/benchmarks`, and is
called there through its public interface by a module in `drivers`. Every ratio is written so that
more than 1 favours cautious-monitor. For a quick run, name one task and lower the counts that
`--help` lists.
"""
