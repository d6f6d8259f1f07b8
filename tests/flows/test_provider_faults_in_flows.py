"""Which of a provider's faults stop a whole backlog."""

import pytest

from tests.flows.building import statuses


@pytest.mark.parametrize(("fault", "second_item"), [({"finish": "refusal"}, "passed"), ({"status": 401}, "pending")])
def test_a_refusal_of_one_items_content_does_not_stop_the_others(project, fault, second_item):
    project.write("TODO.md", "- [ ] First\n- [ ] Second\n")
    project.commit()
    project.model("builtin", [fault, {"shell": "touch done"}, {"text": "Done."}])
    ran = project.loop("tasks", "TODO.md", "--agent", "builtin", "--model", "anthropic/replay", "--no-proof", "--json")
    found = statuses(ran)
    assert (found["item-1"], found["item-2"]) == ("failed", second_item), ran
