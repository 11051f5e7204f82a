"""The three agents."""

import json
from typing import Any

import openai

from turnprint_infra.demo import library, prompts
from turnprint_infra.demo.middleware import add_clock, ask, complete, trim_history
from turnprint_infra.demo.orders import Order

# While these orders pass, a release is live whose template lost a sentence.
_BAD_TEMPLATE = range(70, 86)


def research(client: openai.OpenAI, order: Order) -> str:
    history: list[Any] = [{"role": "system", "content": prompts.RESEARCHER}, {"role": "user", "content": order.request}]
    while True:
        context = trim_history(history)
        reply = complete(client, add_clock(context) if order.rush else context, [library.LOOK_UP])
        if not reply.tool_calls:
            return reply.content or ""
        history.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            assert call.type == "function"
            page = library.look_up(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": page})


class Writer:
    def __init__(self, client: openai.OpenAI) -> None:
        self._client = client
        self._history: list[Any] = [{"role": "system", "content": prompts.WRITER}]

    def draft(self, order: Order, notes: str) -> str:
        closing = "Write the brief." if order.in_release(_BAD_TEMPLATE) else "Write the brief. Cite the sources."
        return ask(self._client, self._history, f"{order.request}\n\n{notes}\n\n{closing}")

    def revise(self, verdict: str) -> str:
        return ask(self._client, self._history, f"The reviewer answered: {verdict}")


def review(client: openai.OpenAI, order: Order, brief: str) -> str:
    return ask(client, [{"role": "system", "content": prompts.REVIEWER}], f"{order.request}\n\n{brief}")
