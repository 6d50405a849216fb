"""Evidently's drift report, at its defaults."""

from dataclasses import dataclass

from benchmarks.peers.peer import Peer

# With 1,000 current rows or fewer it uses p-values, and flags half of clean Adult's columns.
ROWS = 1001


@dataclass(frozen=True)
class Report:
    seconds: float | None
    drifted: list[str]
    """The furthest past its threshold first."""
    error: str


@dataclass(frozen=True)
class Evidently:
    peer: Peer

    @property
    def title(self):
        return self.peer.title

    def report(self, reference, current) -> Report:
        paths = {}
        for name, frame in (("reference", reference), ("current", current)):
            paths[name] = str(self.peer.arrays_file.with_name(f"{name}.csv"))
            frame.to_csv(paths[name], index=False)
        return Report(**self.peer.call("drift_report", **paths))
