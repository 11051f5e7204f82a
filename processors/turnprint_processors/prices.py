"""What tokens cost in US dollars, from genai-prices. An unknown price is None, never 0."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from turnprint_schemas.events import Usage

_PRICE_PERIOD = 1800  # seconds; some prices depend on the time of day
_TIER_STEP = 1000  # tokens; some depend on the prompt's length


class Rates(NamedTuple):
    """For one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float


def cost(provider: str, model: str, usage: Usage | None, time: float) -> float | None:
    if usage is None or not (rate := rates(provider, model, usage.input, time)):
        return None
    uncached = max(0, usage.input - usage.cache_read - usage.cache_write)
    cached = usage.cache_read * rate.cache_read + usage.cache_write * rate.cache_write
    return uncached * rate.input + cached + usage.output * rate.output


def rates(provider: str, model: str, input_tokens: int, time: float) -> Rates | None:
    """genai-prices' own calculation takes longer than judging a call, so its rates are looked up once and kept."""
    return _rates(provider, model, int(time // _PRICE_PERIOD), -(-input_tokens // _TIER_STEP))


@lru_cache(maxsize=16_384)
def _rates(provider: str, model: str, period: int, thousands: int) -> Rates | None:
    known = _model(provider, model)
    if known is None:
        return None
    prices = known.get_prices(datetime.fromtimestamp(period * _PRICE_PERIOD, UTC))
    plain = _per_token(prices.input_mtok, thousands)
    if plain is None:
        return None
    read, written = _per_token(prices.cache_read_mtok, thousands), _per_token(prices.cache_write_mtok, thousands)
    output = _per_token(prices.output_mtok, thousands) or 0.0
    return Rates(plain, output, plain if read is None else read, plain if written is None else written)


@lru_cache(maxsize=1024)
def _model(provider: str, model: str) -> Any:
    """By the provider's own list where its host is known. A gateway's model is priced as its maker prices it."""
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    for name, url in ((model, f"https://{provider}"), (model, None), (model.rpartition("/")[2], None)):
        try:
            return calc_price(Tokens(), name, provider_api_url=url).model
        except LookupError:
            continue
    return None


def _per_token(price: Any, thousands: int) -> float | None:
    if price is None:
        return None
    reached = [tier.price for tier in getattr(price, "tiers", ()) if thousands * _TIER_STEP > tier.start]
    return float(reached[-1] if reached else getattr(price, "base", price)) / 1e6
