"""A ranked discriminator in the shape in which it is stored.

Bundle format 1 has a field for each of its signals, apart from entropy, which has nothing to store
and is implied by the second fusion. Any list of signals that those fields cannot express is stored
as a list.
"""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.scoring.ranked import Fusion, Ranked
from cautious_monitor.scoring.signals.entropy import Entropy
from cautious_monitor.scoring.signals.lengths import LengthRange
from cautious_monitor.scoring.signals.mahalanobis import Mahalanobis
from cautious_monitor.scoring.signals.neighbours import Neighbours
from cautious_monitor.scoring.signals.protocol import Signal

T = TypeVar("T")


@dataclass(frozen=True)
class StoredRanked:
    sphere: Sphere
    embedding_fusion: Fusion
    full_fusion: Fusion | None
    mahalanobis: Mahalanobis | None = None
    neighbours: Neighbours | None = None
    lengths: LengthRange | None = None
    signals: tuple[Signal, ...] | None = None
    """Set in place of the three fields above."""

    @classmethod
    def of(cls, ranked: Ranked) -> Self:
        def find(signal_type: type[T]) -> T | None:
            return next((each for each in ranked.signals if isinstance(each, signal_type)), None)

        bare = cls(ranked.sphere, ranked.embedding_fusion, ranked.full_fusion)
        named = replace(
            bare,
            mahalanobis=find(Mahalanobis),
            neighbours=find(Neighbours),
            lengths=find(LengthRange),
        )
        if [*map(type, named._named_signals())] == [*map(type, ranked.signals)]:
            return named
        return replace(bare, signals=ranked.signals)

    def restore(self) -> Ranked:
        signals = self.signals or self._named_signals()
        return Ranked(self.sphere, signals, self.embedding_fusion, self.full_fusion)

    def _named_signals(self) -> tuple[Signal, ...]:
        entropy = None if self.full_fusion is None else Entropy()
        named = (self.mahalanobis, self.neighbours, entropy, self.lengths)
        return tuple(signal for signal in named if signal is not None)
