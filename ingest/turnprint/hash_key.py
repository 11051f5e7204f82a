"""The privacy that the settings ask for, with the key that a user's processes share when only hashes are captured."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path

from turnprint.harmless import say_once
from turnprint.masking import Masker, Rule
from turnprint.privacy import Privacy
from turnprint_schemas.settings.sdk import SdkSettings


def load_privacy(settings: SdkSettings, mask: Iterable[Rule] = ()) -> Privacy:
    masker = Masker([*mask, settings.mask_pattern] if settings.mask_pattern else mask)
    if settings.capture == "text":
        return Privacy(masker)
    return Privacy(masker, settings.hash_key.encode() or _stored_key(settings.folder / "hash.key"))


def _stored_key(path: Path) -> bytes:
    key = secrets.token_hex(32).encode()
    with contextlib.suppress(OSError):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(key)
                os.link(draft.name, path)  # of processes that start together one wins, and the others read its key
    with contextlib.suppress(OSError):
        if stored := path.read_bytes().strip():
            return stored
    say_once("key", f"cannot keep a key in {path}, so other processes' hashes will differ; set TURNPRINT_HASH_KEY")
    return key
