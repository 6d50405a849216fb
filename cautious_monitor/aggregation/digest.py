"""The aggregator's work that needs only a batch and its bundle, which scorers do in its place.

There are many scorers, and they have just read the embeddings.
"""

from cautious_monitor.drift.harder import FallSums, HarderTest
from cautious_monitor.drift.novelty import MAX_RECORDS, Ranks, fading_sums
from cautious_monitor.drift.ood import OodTest
from cautious_monitor.drift.repeats import sketches_of
from cautious_monitor.drift.shift import ShiftTest, make_up_sums
from cautious_monitor.drift.sketch import sketch_of
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.scored import Digest, Scored
from cautious_monitor.storage.payload_layout import checksums_of
from cautious_monitor.windows.sliding import record_sums


def digest_of(scored: Scored, bundle: Bundle) -> Digest | None:
    """None with logged answers, since the aggregator divides such a batch by their versions."""
    if len(scored) == 0 or scored.records.logged_answers is not None:
        return None
    embeddings, scores, profile = scored.records.embeddings, scored.scores, bundle.profile
    sums = record_sums(scores, scored.answers, profile, None)
    sums[HarderTest.name] = FallSums.of(scores, profile).pack()
    sums[ShiftTest.name] = make_up_sums(embeddings, scores, profile)
    if len(scores) <= MAX_RECORDS:
        sums[OodTest.name] = fading_sums(Ranks.of(scores), profile)
    return Digest(checksums_of(scored.records), sketches_of(embeddings, sketch_of(bundle)), sums)
