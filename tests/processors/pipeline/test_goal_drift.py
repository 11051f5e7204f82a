import pytest

from turnprint_processors.pipeline.goal_drift import applies, goal_drift
from turnprint_schemas.stage_events import Stage

GOAL = "Plan a 12 day cycling trip from Lisbon to Porto for under 1,500 euros, without camping."
PLAN = (
    "The cycling trip from Lisbon to Porto takes 12 days along the Atlantic coast, through Peniche, Nazaré and Aveiro. "
    "Guesthouses replace camping, and with bicycle rental, ferries and meals the budget stays under 1500 euros."
)
SAME_TASK = {
    "code": (
        "def itinerary():\n"
        "    towns = ['Lisbon', 'Peniche', 'Nazaré', 'Aveiro', 'Porto']\n"
        "    ledger = defaultdict(Decimal)\n"
        "    for origin, destination in itertools.pairwise(towns):\n"
        "        ledger[origin] += nightly_tariff(destination)\n"
        "    return ledger"
    ),
    "review": (
        "The prose is lively, though the pacing drags in the middle and the passive voice creeps in. Trim the "
        "jargon, vary the rhythm of the sentences, strengthen the opening hook and polish the transitions before "
        "publication."
    ),
    "other words": (
        "Riders pedal northwards through Portugal on quiet seaside lanes, sleeping at family inns each night. "
        "Panniers stay light, the terrain is gentle, and the tour remains affordable for a couple of weeks on a "
        "bike."
    ),
    "receipt": (
        "Uploaded the finished itinerary to the shared drive and emailed all subscribers. Delivery was "
        "acknowledged by the gateway, the checksum matched, and the ticket has been archived. Nothing further is "
        "pending here."
    ),
    "blob": "iVBORw0KGgoAAAANSUhEUgAAAZAAAAEsCAYAAADtt+XCAAAgAElEQVR4XuydB3hUVfrGf5NJ7z2BQOi9Q" * 4,
}
OTHER_TASK = {
    "names": (
        "Quarterly revenue at Northwind Traders rose on strong demand for dairy exports, according to the filing "
        "in Delaware. Margins narrowed as freight costs climbed, and the board of Northwind postponed the dividend"
        " until spring."
    ),
    "no names": (
        "Whisk the eggs with sugar until pale, then fold in flour and melted butter. Pour the batter into a "
        "greased tin and bake until golden. Cool the sponge on a rack, then spread jam and whipped cream between "
        "the layers."
    ),
    "another script": (
        "本季度公司营业收入同比增长，主要得益于乳制品出口需求旺盛。"
        "由于运费上涨，利润率有所收窄，董事会决定推迟派发股息。"
    )
    * 4,
}
WITHOUT_FACTS = (
    "The cycling trip from Lisbon to Porto runs along the Atlantic coast, through Peniche, Nazaré and Aveiro. You will "
    "stay in guesthouses and enjoy fine meals, and the budget covers the bicycle rental as well as all of the ferries."
)


@pytest.fixture(scope="module")
def embed():
    embedder = pytest.importorskip("turnprint_processors.guard.embedder")
    try:
        embedder.embed(["ready"])
    except OSError as error:
        pytest.skip(f"the sentence embedder cannot be loaded: {error}")
    return embedder.embed


def task(*artifacts, goal=GOAL):
    return [
        Stage(id=str(n), task_id="t", stage=f"stage-{n}", time=n, artifact=text, goal="" if n else goal)
        for n, text in enumerate(artifacts)
    ]


def stages(incidents):
    return [incident.stage for incident in incidents]


@pytest.mark.parametrize("form", SAME_TASK)
def test_a_change_of_form_is_not_drift(embed, form):
    runs = task(PLAN, PLAN, SAME_TASK[form])
    assert applies(runs[:1])
    assert goal_drift(runs, embed) == goal_drift(runs) == []


@pytest.mark.parametrize("subject", OTHER_TASK)
def test_only_the_boundary_at_which_the_subject_changes_is_named(embed, subject):
    runs = task(PLAN, OTHER_TASK[subject], OTHER_TASK[subject])
    assert stages(goal_drift(runs[::-1] + runs, embed)) == ["stage-1"]


def test_words_alone_find_a_plain_case_and_say_what_it_is_about():
    [incident] = goal_drift(task(PLAN, OTHER_TASK["names"]))
    assert "it is about Northwind" in incident.summary
    assert "Northwind" not in incident.cause


def test_a_rewrite_that_loses_the_numbers_is_named_unless_they_come_back(embed):
    [incident] = goal_drift(task(PLAN, WITHOUT_FACTS), embed)
    assert incident.summary.endswith("which every earlier artifact had: 12, 1,500, camping.")
    assert goal_drift(task(PLAN, WITHOUT_FACTS, PLAN), embed) == []


def test_a_task_without_suspects_needs_no_model():
    assert goal_drift(task(PLAN, PLAN), embed=lambda texts: 1 / 0) == []


@pytest.mark.parametrize("goal", ["Answer the customer.", "Translate the Lisbon brochure for cycling tourists."])
def test_a_goal_that_leaves_the_subject_open(goal):
    assert goal_drift(task(OTHER_TASK["names"], goal=goal)) == []


def test_it_does_not_apply_without_a_goal_or_a_text():
    assert not applies(task(PLAN, OTHER_TASK["names"], goal=""))
    assert not applies(task("", "short"))
