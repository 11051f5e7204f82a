import re
from pathlib import Path

import pytest


def examples(page, language):
    text = (Path(__file__).parents[3] / "docs" / page).read_text("utf-8")
    found = re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["guard.md", "routing.md"])
def test_the_python_examples_run(builtin, embedders, page, capsys):
    for source in examples(page, "python"):
        exec(source, {})
        assert "print(" not in source or capsys.readouterr().out


def test_the_sql_examples_run_and_find_nothing_in_an_empty_store(client):
    assert not any(client.query(query).result_rows for query in examples("guard.md", "sql"))
