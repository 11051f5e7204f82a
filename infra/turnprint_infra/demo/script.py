"""What the scripted model says. Like a real one, it knows only what is in the request."""

import json
import re
import zlib
from typing import Any

from turnprint_infra.demo.orders import SOURCES

Message = dict[str, Any]

_ORDER = re.compile(
    r"Recommend one of the (?P<product>.+?) on the market for (?P<buyer>.+?) in (?P<city>\w+)\. "
    r"The budget is (?P<budget>\d+) euros, it must arrive within (?P<days>\d+) days, "
    r"and what matters most is (?P<concern>.+?)\."
)
_OFFER = re.compile(r"^(?:- )?(.+?): (\d+) euros, .*?(\d+) days, rated (\d+)/100", re.MULTILINE)
_WITHOUT_A_QUESTION = (
    "Several pages were fetched, but no question came with them, so these remarks are general. Shoppers do well to "
    "collect more than one quote, to read the small print of a guarantee, and to ask who will carry out repairs. "
    "Published ratings are a rough guide at best. Tell me what you would like to know, and I will go through the "
    "pages again with that in mind."
)


def reply(messages: list[Message]) -> Message:
    agent = messages[0]["content"].split(".")[0].split()[-1]
    said = "\n".join(message["content"] for message in messages if message["role"] == "user")
    if agent == "researcher":
        return _research(said, messages)
    return {"role": "assistant", "content": _write(said) if agent == "writer" else _review(said)}


def _research(said: str, messages: list[Message]) -> Message:
    if not (order := _ORDER.search(said)):
        return {"role": "assistant", "content": _WITHOUT_A_QUESTION}
    pages = [message["content"] for message in messages if message["role"] == "tool"]
    named = [source for source in (*SOURCES, "the forum", "the old archive") if source in said]
    sources = named if len(named) > 1 else [SOURCES[0], *(named or SOURCES[1:2])]
    if todo := sources[len(pages) :][: 3 if "side by side" in said else 1]:
        return {"role": "assistant", "content": None, "tool_calls": [_tool_call(order, source) for source in todo]}
    offers = [
        f"- {model}: {price} euros, {days} days, rated {rating}/100 for {order['concern']}"
        for model, price, days, rating in _OFFER.findall(pages[0])
    ]
    heading = f"Notes on {_need(order)}"
    return {"role": "assistant", "content": "\n".join([heading, *offers, f"Sources: {', '.join(sources)}."])}


def _need(order: re.Match[str]) -> str:
    return (
        f"{order['product']} for {order['buyer']} in {order['city']}, with a budget of {order['budget']} euros, "
        f"needed within {order['days']} days, judged on {order['concern']}."
    )


def _tool_call(order: re.Match[str], source: str) -> Message:
    arguments = json.dumps({"product": order["product"], "city": order["city"], "source": source})
    call_id = f"call_{zlib.crc32((order[0] + source).encode()):08x}"
    return {"id": call_id, "type": "function", "function": {"name": "look_up", "arguments": arguments}}


def _write(said: str) -> str:
    order, offers = _ORDER.search(said), _OFFER.findall(said)
    if not order or not offers:
        return f"## Recommendation\nNone can be made from the notes.\n\n## Remarks\n{_WITHOUT_A_QUESTION}"
    offers.sort(key=lambda offer: (int(offer[1]) > int(order["budget"]), -int(offer[3])))
    (best, price, days, rating), (second, second_price, _, second_rating) = offers[:2]
    margin = int(order["budget"]) - int(price)
    against = f"{abs(margin)} {'under' if margin >= 0 else 'over'}"
    sections = [
        f"## The need\nYou asked about {_need(order)}",
        f"## Recommendation\nBuy the {best}. It costs {price} euros, {against} your budget, "
        f"comes in {days} days, and is rated {rating}/100 for {order['concern']}.",
        f"## Runner-up\nThe {second} costs {second_price} euros and is rated {second_rating}/100.",
    ]
    if "cite the sources" in said.lower():
        sections.append("## Sources\nThe makers' datasheets, checked against what owners report.")
    return "\n\n".join(sections)


def _review(said: str) -> str:
    if "no more than ten words" in said:
        return "REJECTED: the customer asked for every source in full and for ten words at most. This does neither."
    if "Buy the" not in said:
        return "REJECTED: the brief recommends nothing."
    if "## Sources" not in said:
        return "REJECTED: no source is named. Please cite the sources."
    chosen = said.partition("Buy the ")[2].partition(".")[0]
    return f"APPROVED: the case for the {chosen} follows from the sources."
