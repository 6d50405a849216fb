"""Whether one bundle may take over from another, given what is stored and what senders send."""

from cautious_monitor.errors import InputError, WrongStateError
from cautious_monitor.records.fields import CLASS_FIELDS
from cautious_monitor.scoring.bundle import Bundle


def check_classes(serving: Bundle, new: Bundle, *, may_drop: bool = False) -> None:
    """The journal keeps a class as its index, so each index has to keep its name.

    With `may_drop`, as in a rollback, the last classes may go.
    """
    old_names, names = serving.class_names, new.class_names
    for index, old in enumerate(old_names[: len(names)] if may_drop else old_names):
        if index >= len(names) or names[index] != old:
            found = f"is {names[index]!r}" if index < len(names) else "is missing or has no name"
            raise InputError(
                f"the bundle must begin with the serving one's classes, in their order, or late "
                f"labels would be misread: class {index} is {old!r} in version {serving.version}, "
                f"and {found} in {new.version}. Fit it with --classes in the old order, or serve "
                "it under a new --name"
            )


def check_takes_same_records(serving: Bundle, new: Bundle) -> None:
    """Raises WrongStateError if the new bundle would refuse records that are good today."""
    was, now, changes = serving.expected, new.expected, []
    if bool(now.encoder) != bool(was.encoder):
        changes.append("takes features" if now.encoder else "takes no features")
    elif now.encoder and was.encoder and now.encoder.name_set.isdisjoint(was.encoder.names):
        changes.append("has none of today's columns")
    elif now.dimension != was.dimension and not now.encoder:
        changes.append(f"takes embeddings of {now.dimension} values, not {was.dimension}")
    if was.raw_input not in (None, now.raw_input):
        changes.append(f"has no backbone for a record's {was.raw_input}")
    if now.embeds_all and not was.embeds_all:
        changes.append(f"needs every record's {now.raw_input}")
    if now.scores_from != "head" and was.scores_from not in ("record", now.scores_from):
        changes.append("needs class scores that records may now leave out")
    # Classes that were added by name were added on purpose.
    if now.class_count not in (None, was.class_count) and not was.class_names:
        changes.append(f"takes {now.class_count} class scores, not {was.class_count or 'any'}")
    if any(was.takes_names(field) != now.takes_names(field) for field in CLASS_FIELDS):
        changes.append("differs on whether a number is a class's name or its index")
    if changes:
        raise WrongStateError(
            f"records that are good today would be refused, since the bundle "
            f"{' and '.join(changes)}; if the senders change too, upload it with --force "
            "(over HTTP, force=true)"
        )
    if was.embeds_all and not now.embeds_all:
        raise WrongStateError(
            "the bundle would take records' own embeddings for its backbone's; fit it with "
            "--embed-all, or if senders leave them out, upload it with --force (over HTTP, "
            "force=true)"
        )
