"""Names the first of the user's layers that made a change."""

from turnprint_processors.history.findings import Finding
from turnprint_processors.history.nodes import Messages
from turnprint_schemas.events import LayerChange


def blame(
    finding: Finding, layers: list[LayerChange], parents_layers: list[LayerChange], messages: Messages
) -> LayerChange | None:
    before, after = (_marks(hashes, messages) for hashes in _sides(finding))
    lost, gained = before - after, after - before
    for layer in layers:
        removed, added = set(layer.removed), set(layer.added)
        if finding.kind == "reordered":
            guilty = layer.moved or bool(removed & before)
        else:
            guilty = bool((removed - added) & lost or added & gained - (removed if before else set()))
        if guilty:
            return layer
    if finding.kind == "dropped" and (trimmers := [layer for layer in layers if layer.removed and not layer.added]):
        return trimmers[0]  # a later layer reworded the messages before they were first sent
    for layer in parents_layers:  # it added something for one call only, such as retrieved context
        gone = (set(layer.added) - set(layer.removed)) & (before if finding.kind == "reordered" else lost)
        if gone and (finding.kind == "reordered" or not _rewords_every_time(layer, layers)):
            return layer
    if finding.kind in ("edited", "reply_altered"):
        # What changed may have no digest of its own in the layer's terms: a signature, an image, parsed arguments.
        return next((layer for layer in layers if set(layer.removed) & before), None)
    return None


def _rewords_every_time(earlier: LayerChange, layers: list[LayerChange]) -> bool:
    return bool(earlier.removed) and any(
        layer.name == earlier.name and set(layer.added) & set(earlier.added) for layer in layers
    )


def _sides(finding: Finding) -> tuple[list[str], list[str]]:
    return [change.before for change in finding.changes], [change.after for change in finding.changes]


def _marks(hashes: list[str], messages: Messages) -> set[str]:
    blocks = [block for hash_ in hashes if hash_ in messages for block in messages[hash_].blocks]
    return {mark for block in blocks for mark in (block.digest, block.call_id) if mark}
