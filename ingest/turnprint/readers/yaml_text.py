"""Reads the items of a YAML list with their line numbers. No tag runs code, and no alias grows without bound."""

from collections.abc import Iterator
from typing import Any

import yaml

from turnprint.readers.problems import MAX_DEPTH, MAX_DOCUMENT, MAX_YAML_NODES, BadLine, UnreadableError, reason_for

_MAX_GROWTH = 100  # how many times its own length a file may stand for through aliases


class _Loader(yaml.CSafeLoader):
    """Reads a node with an unknown tag, such as a Python object, as the plain data that it holds."""

    def construct_plain(self, node: yaml.Node) -> object:
        if isinstance(node, yaml.ScalarNode) and node.tag == "!binary":  # Ruby's spelling
            return self.construct_yaml_binary(node)
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return self.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_Loader.add_multi_constructor("", lambda loader, _, node: loader.construct_plain(node))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_plain)


def list_items(text: str, keys: tuple[str, ...]) -> Iterator[tuple[int, Any] | BadLine]:
    """The items of the list that the document holds under one of the keys."""
    loader = _Loader(text)
    try:
        _check_size(text)
        root = loader.get_single_node()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UnreadableError(mark.line + 1 if mark else 1, _not_yaml(error)) from None
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    items = next((value for key, value in pairs if key.value in keys), None)
    if not isinstance(items, yaml.SequenceNode):
        raise UnreadableError(1, f"`{keys[0]}` is not a list")
    for node in items.value:
        line = node.start_mark.line + 1
        try:
            yield line, loader.construct_document(node)
        except (yaml.YAMLError, ValueError, LookupError) as error:
            yield BadLine(line, _not_yaml(error))


def _check_size(text: str) -> None:
    """Comes first because the C loader builds its nodes recursively, and deep nesting would crash the process."""
    size, limit = 0, min(MAX_DOCUMENT, _MAX_GROWTH * len(text))
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for number, event in enumerate(yaml.parse(text, Loader=_Loader)):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            size += anchors.get(event.anchor, limit)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before = opened.pop()
            anchors[anchor] = size - size_before
        line = event.start_mark.line + 1 if event.start_mark else 1
        if len(opened) > MAX_DEPTH:
            raise UnreadableError(line, reason_for(RecursionError()))
        if number > MAX_YAML_NODES:
            raise UnreadableError(line, f"too many values; the limit is {MAX_YAML_NODES:,}")
        if size > limit:
            raise UnreadableError(line, "the file's aliases are undefined, or repeat too much")


def _not_yaml(error: Exception) -> str:
    return f"not valid YAML: {getattr(error, 'problem', None) or str(error).splitlines()[0]}"[:300]
