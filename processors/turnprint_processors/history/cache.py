"""cache_miss: tokens that were paid in full again, going by the usage that the provider reported."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from turnprint_processors import prices
from turnprint_processors.history.comparison import Comparison
from turnprint_processors.history.findings import Finding, listing
from turnprint_processors.history.nodes import size_of
from turnprint_schemas.events import Call, Usage
from turnprint_schemas.findings import Severity

MIN_CACHED_TOKENS = 1024  # most providers cache no shorter prompt
_MIN_LOST_TOKENS = 256  # caches work in blocks, so a little is always read again
_PREFIX_ORDER = ("tools_changed", "system_changed")


class _Reason(NamedTuple):
    where: str  # the prefix first differs
    cause: str
    avoidable: bool = True
    rewrite: Finding | None = None


def find_cache_miss(comparison: Comparison, rewrites: list[Finding]) -> Iterator[Finding]:
    call, parent = comparison.node.call, comparison.parent.call
    if not call.usage or not parent.usage or parent.cache_ttl is None or call.cache_ttl is None:
        return
    cached = _cached_by(parent, parent.usage)
    if cached - call.usage.cache_read < _MIN_LOST_TOKENS or not (reason := _reason(comparison, rewrites)):
        return
    lost = min(cached, _resent_tokens(comparison, call.usage)) - call.usage.cache_read
    if lost < _MIN_LOST_TOKENS or (money := cost_of_miss(call, lost)) == 0:
        return
    what = f"paid for {lost:,} cached tokens again ({dollars(money)}): {reason.where}"
    severity: Severity = "warning" if reason.avoidable and lost >= MIN_CACHED_TOKENS else "info"
    yield Finding(
        "cache_miss", severity, what, f"Cache lost: {reason.cause}", caused_by=reason.rewrite, tokens=lost, cost=money
    )


def cost_of_miss(call: Call, tokens: int) -> float | None:
    """What these tokens cost beyond reading them from the cache."""
    usage = call.usage or Usage()
    rate = prices.rates(call.provider, call.model, usage.input, call.time)
    if rate is None:
        return None
    written = min(tokens, usage.cache_write)
    return written * rate.cache_write + (tokens - written) * rate.input - tokens * rate.cache_read


def dollars(money: float | None) -> str:
    return "price unknown" if money is None else f"${money:,.2f}" if money >= 1 else f"${money:.4f}"


def caches_on_request(call: Call) -> bool:
    return call.format in ("anthropic", "bedrock-converse") or bool(call.usage and call.usage.cache_write)


def _cached_by(call: Call, usage: Usage) -> int:
    if caches_on_request(call):
        return usage.cache_read + usage.cache_write
    return usage.input if usage.input >= MIN_CACHED_TOKENS else 0


def _resent_tokens(comparison: Comparison, usage: Usage) -> int:
    """The prompt without what is new in it, by their shares of its characters."""
    call = comparison.node.call
    if not comparison.rewritten and call.system == comparison.parent.call.system:
        return usage.input
    new = size_of([*comparison.added, *(placed.message for placed in comparison.inserted + comparison.summary)])
    whole = size_of(comparison.messages.named(call.tools + call.system + comparison.node.turns))
    return round(usage.input * (1 - new / max(1, whole)))


def _reason(comparison: Comparison, rewrites: list[Finding]) -> _Reason | None:
    call, parent = comparison.node.call, comparison.parent.call
    if call.model != parent.model:
        return _Reason(f"the model changed from {parent.model} to {call.model}", "the model changes", avoidable=False)
    # With a missing call, or an expired cache, a change in the prefix may have cost nothing.
    idle = call.time - parent.time
    if not comparison.certain:
        return None
    if parent.cache_ttl and idle > parent.cache_ttl and call.usage and not call.usage.cache_read:
        where = f"the cache had expired, {timedelta(seconds=round(idle))} after the call before"
        return _Reason(where, "it expires", avoidable=False)
    if first := min((finding for finding in rewrites if _position(finding)), key=_position, default=None):
        place = {"tools_changed": "the tools", "system_changed": "the system prompt"}.get(first.kind)
        where = f"its prefix first differs in {place or f'message {_position(first)[1]}'}, where it {first.what}"
        return _Reason(where, first.cause[0].lower() + first.cause[1:], rewrite=first)
    names = sorted(
        name for name in call.settings | parent.settings if call.settings.get(name) != parent.settings.get(name)
    )
    if names:
        return _Reason(f"its setting {listing(names)} changed", f"the setting {listing(names)} changes")
    return None


def _position(finding: Finding) -> tuple[int, ...]:
    """In the cache's prefix, which runs tools, system, messages. A reply was never part of it."""
    if finding.kind in _PREFIX_ORDER:
        return (_PREFIX_ORDER.index(finding.kind),)
    if finding.kind == "reply_altered" or not finding.changes:
        return ()
    return len(_PREFIX_ORDER), min(c.before_index if c.before_index >= 0 else c.after_index for c in finding.changes)
