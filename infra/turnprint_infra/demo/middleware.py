"""What stands between the demo's agents and the model. Each function looks harmless, and each has a real bug."""

import datetime
from typing import Any

import openai
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessage

import turnprint

MODEL = "gpt-4.1"
WINDOW = 6


@turnprint.layer
def trim_history(messages: list[Any]) -> list[Any]:
    # The bug: the user's instruction is the first to go, and the cut can fall between a tool call and its result.
    return [messages[0], *messages[1:][-WINDOW:]]


@turnprint.layer
def add_clock(messages: list[Any]) -> list[Any]:
    # The bug: the prompt now differs in every call, so the provider can cache nothing.
    now = datetime.datetime.now().isoformat(timespec="milliseconds")
    return [{"role": "system", "content": f"{messages[0]['content']}\n\nRush order. It is now {now}."}, *messages[1:]]


def complete(
    client: openai.OpenAI, messages: list[Any], tools: list[ChatCompletionFunctionToolParam] | None = None
) -> ChatCompletionMessage:
    return client.chat.completions.create(model=MODEL, messages=messages, tools=tools or openai.omit).choices[0].message


def ask(client: openai.OpenAI, history: list[Any], question: str) -> str:
    while True:
        # The bug: a second try adds the question a second time.
        history.append({"role": "user", "content": question})
        try:
            answer = complete(client, history).content or ""
        except openai.InternalServerError:
            continue
        history.append({"role": "assistant", "content": answer})
        return answer
