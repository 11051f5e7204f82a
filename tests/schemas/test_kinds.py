from pathlib import Path

from turnprint_schemas.kinds import KINDS


def test_the_manual_has_every_kind_in_the_same_words():
    rows = [
        line for line in (Path(__file__).parents[2] / "docs/incidents.md").read_text().splitlines() if "| `" in line
    ]
    assert rows == [f"| `{name}` | {kind.severity} | {kind.meaning} | {kind.fix} |" for name, kind in KINDS.items()]
