"""Answers `sensitive_data` by the masking rules."""

from turnprint_processors.guard.engine import Finding
from turnprint_schemas.secret_rules import find_secrets, masked_kinds


def find_sensitive(text: str) -> Finding:
    """Certain if the text holds a secret, or the placeholder of one. The passage names it and never quotes it."""
    return sensitive_finding(sorted({*masked_kinds(text), *(secret.kind for secret in find_secrets(text))}))


def sensitive_finding(kinds: list[str]) -> Finding:
    return Finding(1.0, " ".join(f"[masked:{kind}]" for kind in kinds)) if kinds else Finding(0.0)
