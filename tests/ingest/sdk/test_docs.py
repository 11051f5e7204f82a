import re
from pathlib import Path

import pytest

import turnprint
from support.recorded import calls
from turnprint.delivery.losses import REASONS
from turnprint_schemas.settings.sdk import SdkSettings

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize(("page", "recorded"), [("sdk.md", 2), ("privacy.md", 0)])
def test_the_examples_run(provider, inbox, monkeypatch, caplog, page, recorded):
    for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "x", **inbox.environment}.items():
        monkeypatch.setenv(name, value)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    for example in examples:
        exec(example, {})
        assert turnprint.shutdown(30)
    assert examples and len(calls(inbox)) == recorded and not caplog.messages


def test_every_setting_and_reason_is_described():
    page = (DOCS / "sdk.md").read_text()
    assert [name for name in [*SdkSettings.__struct_fields__, *REASONS] if f"`{name}`" not in page] == []
