import os
import re
import subprocess
import sys
from pathlib import Path

from turnprint.memory import capture
from turnprint_processors.offline import OfflineJudge
from turnprint_processors.pipeline.judge import KINDS

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "pipelines.md").read_text("utf-8")


def test_the_pages_examples_run(processor, client):
    with capture() as captured:
        for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
            exec(example, {})
    processor.process(captured.events())
    queries = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    assert [client.query(query).row_count for query in queries] == [2, 1]


def test_every_kind_has_its_rule():
    assert [kind for kind in [*KINDS, "goal_drift"] if f"`{kind}`" not in PAGE.partition("## The rules")[2]] == []


def test_the_example_pipeline_shows_the_faults_of_its_first_tasks(inbox):
    """Its lasting faults take most of a minute to build up."""
    source = """
import time, pipeline, turnprint
pipeline.TASKS = 130
pipeline.main()
time.sleep(2)
pipeline.stuck.set()
pipeline.inboxes["review"].join()
assert turnprint.flush(30)
"""
    subprocess.run(
        [sys.executable, "-c", source], cwd=ROOT / "examples", env=os.environ | inbox.environment, check=True
    )
    judge = OfflineJudge()
    judge.add(inbox.events())
    found = {(incident.kind, incident.task_id) for incident in judge.incidents() + judge.goal_drifts(None)}
    assert found >= {
        ("stalled", "guide-40"),
        ("livelock", "guide-60"),
        ("out_of_order", "guide-70"),
        ("duplicate_effect", "guide-80"),
        ("artifact_size", "guide-100"),
        ("goal_drift", "guide-120"),
    }
