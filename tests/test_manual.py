import re
from pathlib import Path

import pytest

import turnprint
from turnprint_processors.offline import OfflineJudge

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_agent_loses_its_budget_in_the_layer_that_it_names(provider, inbox, monkeypatch):
    for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "x", **inbox.environment}.items():
        monkeypatch.setenv(name, value)
    [example] = examples("README.md")
    exec(example, {})
    assert turnprint.shutdown(30)
    judge = OfflineJudge()
    judge.add(inbox.events())
    [incident] = judge.history_incidents()
    assert (incident.task_id, incident.kind, incident.layer) == ("ticket-4711", "dropped", "trim_history")
    assert "The budget is 90 francs." in incident.summary


def test_the_history_pages_examples_run():
    names = {}
    for example in examples("docs/history.md"):
        exec(example, names)
    assert names["trim_history"](list(range(30))) == list(range(10, 30))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
