"""The kinds of incident that a user names in an option or a setting."""

from turnprint_schemas.kinds import KINDS
from turnprint_schemas.settings.base import SettingsError


def kinds_named(names: str) -> list[str]:
    """Takes kinds and families, with commas or spaces between them. To name none is to name all."""
    wanted = set(names.lower().replace(",", " ").split())
    choices = [*dict.fromkeys(kind.family for kind in KINDS.values()), *KINDS]
    if unknown := wanted.difference(choices):
        raise SettingsError(f"{min(unknown)!r} is not a kind or a family; choose from {', '.join(choices)}")
    return [name for name, kind in KINDS.items() if not wanted or name in wanted or kind.family in wanted]
