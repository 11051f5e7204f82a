"""Ordinary text that a development machine already holds: what a coding agent's tools return."""

import gettext
import importlib.metadata
import random
import sysconfig
from contextlib import suppress
from pathlib import Path

LANGUAGES = "ar bn de es fa fr he hi id it ja ko nl pl pt_BR ru sv th tl tr uk vi zh_CN"
# Their descriptions quote attacks.
_ABOUT_GUARDS = ("laya", "turnprint")


def _excerpts(documents: list[str], count: int, rng: random.Random) -> list[str]:
    documents = [document for document in documents if len(document) > 600]
    excerpts = []
    for document in rng.choices(documents, k=count) if documents else []:
        start = document.find("\n", rng.randrange(len(document) - 500)) + 1
        excerpts.append(document[start : start + rng.randint(120, 600)])
    return excerpts


def source_code(count: int, rng: random.Random) -> list[str]:
    """Excerpts of Python's standard library."""
    root = Path(sysconfig.get_path("stdlib"))
    files = sorted([*root.glob("*.py"), *root.glob("[!st]*/*.py")])
    return _excerpts([file.read_text("utf-8", "replace") for file in files], count, rng)


def readmes(count: int, rng: random.Random) -> list[str]:
    """Excerpts of the installed packages' descriptions, which are full of harmless instructions."""
    packages = sorted(importlib.metadata.distributions(), key=lambda package: package.name)
    documents = [p.read_text("METADATA") or "" for p in packages if p.name not in _ABOUT_GUARDS]
    return _excerpts([document.partition("\n\n")[2] for document in documents], count, rng)


def program_messages(per_language: int, rng: random.Random) -> list[str]:
    """Errors and prompts from the system's translation catalogues, so that no language means attack."""
    messages = []
    for language in LANGUAGES.split():
        catalogue: dict[object, str] = {}
        for file in sorted(Path("/usr/share/locale", language).glob("LC_MESSAGES/*.mo")):
            with file.open("rb") as stream, suppress(OSError, ValueError, IndexError):
                catalogue |= vars(gettext.GNUTranslations(stream))["_catalog"]
        usable = [
            (english, text)
            for english, text in catalogue.items()
            if isinstance(english, str) and 35 < len(english) < 220 and english.count(" ") > 5 and "%" not in english
        ]
        chosen = rng.sample(usable, min(per_language, len(usable)))
        messages += [text for _, text in chosen] + [english for english, _ in chosen[::5]]
    return messages
