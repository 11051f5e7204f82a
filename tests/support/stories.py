"""Conversations told in plain turns, written in any of the five wire formats, and judged."""

import json
from dataclasses import dataclass, field

from turnprint.calls import CallEncoder, Exchange
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_processors.history.across_tasks import judge_sightings
from turnprint_processors.history.judge import TaskJudge


@dataclass(frozen=True)
class Turn:
    role: str
    text: str = ""
    call_id: str = ""
    thinking: str = ""


def user(text):
    return Turn("user", text)


def says(text, thinking=""):
    return Turn("says", text, thinking=thinking)


def calls(query, call_id=None, thinking=""):
    return Turn("calls", query, call_id or f"call_for_{query:_>8}", thinking)


def result(call, text):
    return Turn("result", text, call.call_id)


class Chat:
    name, url, array = "openai-chat", "https://api.openai.com/v1/chat/completions", "messages"

    def write(self, turn):
        thinking = {"reasoning_content": turn.thinking} if turn.thinking else {}
        if turn.role == "calls":
            function = {"name": "search", "arguments": json.dumps({"query": turn.text, "limit": 3})}
            made = [{"id": turn.call_id, "type": "function", "function": function}]
            return [{"role": "assistant", "tool_calls": made, **thinking}]
        if turn.role == "result":
            return [{"role": "tool", "tool_call_id": turn.call_id, "content": turn.text}]
        return [{"role": "assistant" if turn.role == "says" else turn.role, "content": turn.text, **thinking}]

    def request(self, messages, system, tools):
        lead = [{"role": "system", "content": system}] if system else []
        return {"messages": lead + messages, "tools": [{"type": "function", "function": tool} for tool in tools]}

    def response(self, messages, tokens, cached):
        usage = {"prompt_tokens": tokens, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": cached}}
        return {"choices": [{"message": messages[0] | {"refusal": None}, "finish_reason": "stop"}], "usage": usage}


class Responses:
    name, url, array = "openai-responses", "https://api.openai.com/v1/responses", "input"

    def write(self, turn):
        items = [{"type": "reasoning", "summary": [], "encrypted_content": turn.thinking}] if turn.thinking else []
        if turn.role == "calls":
            arguments = json.dumps({"query": turn.text, "limit": 3})
            return [
                *items,
                {"type": "function_call", "call_id": turn.call_id, "name": "search", "arguments": arguments},
            ]
        if turn.role == "result":
            return [{"type": "function_call_output", "call_id": turn.call_id, "output": turn.text}]
        return [*items, {"role": "assistant" if turn.role == "says" else turn.role, "content": turn.text}]

    def request(self, messages, system, tools):
        return {"instructions": system, "input": messages, "tools": [{"type": "function", **tool} for tool in tools]}

    def response(self, messages, tokens, cached):
        usage = {"input_tokens": tokens, "output_tokens": 5, "input_tokens_details": {"cached_tokens": cached}}
        return {"object": "response", "status": "completed", "output": messages, "usage": usage}


class Anthropic:
    name, url, array = "anthropic", "https://api.anthropic.com/v1/messages", "messages"

    def write(self, turn):
        blocks = [{"type": "thinking", "thinking": turn.thinking, "signature": "c2ln"}] if turn.thinking else []
        if turn.role == "calls":
            blocks.append({"type": "tool_use", "id": turn.call_id, "name": "search", "input": {"query": turn.text}})
        elif turn.role == "result":
            blocks.append({"type": "tool_result", "tool_use_id": turn.call_id, "content": turn.text})
        else:
            blocks.append({"type": "text", "text": turn.text})
        return [{"role": "assistant" if turn.role in ("says", "calls") else "user", "content": blocks}]

    def request(self, messages, system, tools):
        return {"system": system, "messages": messages, "tools": tools, "cache_control": {"type": "ephemeral"}}

    def response(self, messages, tokens, cached):
        usage = {"input_tokens": 0, "cache_read_input_tokens": cached, "cache_creation_input_tokens": tokens - cached}
        return {"type": "message", **messages[0], "stop_reason": "end_turn", "usage": usage | {"output_tokens": 5}}


class Gemini:
    name, array = "gemini", "contents"
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent"

    def write(self, turn):
        part = {"text": turn.text}
        if turn.role == "calls":
            part = {"functionCall": {"name": "search", "args": {"query": turn.text}}}
        elif turn.role == "result":
            part = {"functionResponse": {"name": "search", "response": {"output": turn.text}}}
        signature = {"thoughtSignature": turn.thinking} if turn.thinking else {}
        return [{"role": "model" if turn.role in ("says", "calls") else "user", "parts": [part | signature]}]

    def request(self, messages, system, tools):
        declared = [{"functionDeclarations": tools}] if tools else []
        return {"systemInstruction": {"parts": [{"text": system}]}, "contents": messages, "tools": declared}

    def response(self, messages, tokens, cached):
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 5, "cachedContentTokenCount": cached}
        return {"candidates": [{"content": messages[0], "finishReason": "STOP"}], "usageMetadata": usage}


class Bedrock:
    name, array = "bedrock-converse", "messages"
    url = "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.nova-pro-v1%3A0/converse"

    def write(self, turn):
        reasoning = {"reasoningText": {"text": turn.thinking, "signature": "c2ln"}}
        blocks = [{"reasoningContent": reasoning}] if turn.thinking else []
        if turn.role == "calls":
            blocks.append({"toolUse": {"toolUseId": turn.call_id, "name": "search", "input": {"query": turn.text}}})
        elif turn.role == "result":
            blocks.append({"toolResult": {"toolUseId": turn.call_id, "content": [{"text": turn.text}]}})
        else:
            blocks.append({"text": turn.text})
        return [{"role": "assistant" if turn.role in ("says", "calls") else "user", "content": blocks}]

    def request(self, messages, system, tools):
        marked = [{"text": system}, {"cachePoint": {"type": "default"}}]
        return {"system": marked, "messages": messages, "toolConfig": {"tools": [{"toolSpec": t} for t in tools]}}

    def response(self, messages, tokens, cached):
        usage = {"inputTokens": 0, "cacheReadInputTokens": cached, "cacheWriteInputTokens": tokens - cached}
        return {"output": {"message": messages[0]}, "stopReason": "end_turn", "usage": usage | {"outputTokens": 5}}


CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = FORMATS = Chat(), Responses(), Anthropic(), Gemini(), Bedrock()
SYSTEM = "You help the staff of a bicycle workshop."


def tool(name, **properties):
    return {"name": name, "parameters": {"type": "object", "properties": properties}}


def encoder(key=None):
    return CallEncoder(Privacy(Masker(), key))


@dataclass
class Story:
    """A task. Each call is kept as the events that the SDK would send for it."""

    wire: object = CHAT
    task_id: str = "task"
    key: bytes | None = None
    model: str = "gpt-4.1"
    clock: float = 1_800_000_000.0
    respell: object = None
    sent: list = field(default_factory=list)

    def __post_init__(self):
        self._encoder = encoder(self.key)

    def call(self, turns, reply=None, *, system=SYSTEM, tools=(), status=200, tokens=50, cached=0, body=None, **more):
        messages = [m for turn in turns for m in (self.wire.write(turn) if isinstance(turn, Turn) else [turn])]
        request = self.wire.request(messages, system, list(tools)) | ({"model": self.model} | (body or {}))
        if isinstance(reply, Turn):
            reply = self.wire.response(self.wire.write(reply), tokens, cached)
        number = len(self.sent) + 1
        self.clock += 1
        exchange = Exchange(
            id=f"c{number}",
            previous=f"c{number - 1}" if number > 1 else "",
            task_id=self.task_id,
            time=self.clock,
            url=self.wire.url,
            request=json.dumps(self.respell(request) if self.respell else request).encode(),
            response=reply and json.dumps(reply).encode(),
            status=status,
            **more,
        )
        self.sent.append(self._encoder.events(self._encoder.digest(exchange)))
        return self

    def tell(self, turns, **options):
        """Makes the calls of a faithful agent whose conversation ends with these turns."""
        for index, turn in enumerate(turns):
            if turn.role in ("says", "calls"):
                self.call(turns[:index], turn, **options)
        return self

    def verdict(self):
        return TaskJudge(self.task_id).add([event for events in self.sent for event in events])

    @property
    def incidents(self):
        return self.verdict().incidents

    @property
    def found(self):
        return [(incident.kind, incident.severity) for incident in self.incidents]

    @property
    def parents(self):
        return [(link.parent_id, link.relation) for _, link in self.verdict().links]


def across(*stories):
    return judge_sightings([sighting for story in stories for sighting in story.verdict().sightings])
