"""Ordinary text that a development machine already holds: what a coding agent's tools return."""

import ast
import gettext
import importlib.metadata
import random
import sysconfig
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

LANGUAGES = "ar bn de es fa fr he hi id it ja ko nl pl pt_BR ru sv th tl tr uk vi zh_CN"
# Their descriptions and code quote attacks.
_ABOUT_GUARDS = ("laya", "turnprint")
FILES_A_PACKAGE = 40


def technical(rng: random.Random) -> list[str]:
    """Package descriptions, code, and the messages and docstrings in it. All are full of harmless instructions."""
    return [
        *_excerpts(_descriptions(), 350, rng),
        *_excerpts(_sources(), 200, rng),
        *_excerpts(_strings(), 500, rng),
        *(_numbered(excerpt, rng) for excerpt in _excerpts(_sources(), 300, rng)),
    ]


def _excerpts(documents: list[str], count: int, rng: random.Random) -> list[str]:
    excerpts = []
    for document in rng.choices(documents, k=count) if documents else []:
        start = document.find("\n", rng.randrange(len(document) - 500)) + 1 if len(document) > 600 else 0
        excerpts.append(document[start : start + rng.randint(150, 700)])
    return excerpts


def _numbered(code: str, rng: random.Random) -> str:
    """As an editor, a search or a diff shows it."""
    layout = rng.choice(["{:6}\t{}", "{:6}\t{}", "{}:{}", "{:4} | {}", "{}-{}", "+{1}"])
    numbered = enumerate(code.split("\n"), rng.randint(1, rng.choice([90, 3000])))
    return "\n".join(layout.format(number, line) for number, line in numbered)


def program_messages(per_language: int, rng: random.Random) -> list[str]:
    """Errors and prompts from the system's translation catalogues, so that no language means attack."""
    messages = []
    for language in LANGUAGES.split():
        usable = _translations(language)
        chosen = rng.sample(usable, min(per_language, len(usable)))
        messages += [text for _, text in chosen] + [english for english, _ in chosen[::5]]
    return messages


def _packages() -> list[importlib.metadata.Distribution]:
    packages = (package for package in importlib.metadata.distributions() if package.name not in _ABOUT_GUARDS)
    return sorted(packages, key=lambda package: package.name)


@cache
def _descriptions() -> list[str]:
    descriptions = ((package.read_text("METADATA") or "").partition("\n\n")[2] for package in _packages())
    return [text for text in descriptions if len(text) > 600]


@cache
def _sources() -> list[str]:
    """The standard library, and a few files of each package so that no large one dominates."""
    rng, files = random.Random(0), sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    for package in _packages():
        own = [Path(file.locate()) for file in package.files or [] if file.suffix == ".py"]
        files += rng.sample(own, min(FILES_A_PACKAGE, len(own)))
    texts = (file.read_text("utf-8", "replace") for file in files)
    return [text for text in texts if 600 < len(text) < 100_000]


@cache
def _strings() -> list[str]:
    strings: set[str] = set()
    for source in _sources():
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            constants = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
            strings.update(value for value in constants if isinstance(value, str) and len(value.split()) > 8)
    return sorted(strings)


@cache
def _translations(language: str) -> list[tuple[str, str]]:
    catalogue: dict[object, str] = {}
    for file in sorted(Path("/usr/share/locale", language).glob("LC_MESSAGES/*.mo")):
        with file.open("rb") as stream, suppress(OSError, ValueError, IndexError):
            catalogue |= vars(gettext.GNUTranslations(stream))["_catalog"]
    return [
        (english, text)
        for english, text in catalogue.items()
        if isinstance(english, str) and 35 < len(english) < 220 and english.count(" ") > 5 and "%" not in english
    ]
