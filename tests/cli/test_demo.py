import pytest


@pytest.mark.parametrize(("flags", "agent"), [([], "pi"), (["--agent", "claude", "--mode", "reset"], "claude")])
def test_a_false_claim_is_caught_and_the_second_round_is_green(empty_project, flags, agent):
    ran = empty_project.loop("demo", "--json", *flags, env={"TMPDIR": str(empty_project.base)})
    assert ran.ending == (0, "verified", 2)
    assert ran.json["files_changed"] == ["tienda/__init__.py", "tienda/desglose.py"]
    assert "REPLAY" in ran.err
    assert "every test passes" in ran.err
    assert [record["green"] for record in empty_project.records("checked")] == [False, False, True]
    assert empty_project.records("started")[0]["settings"]["agent"] == agent
    assert not list(empty_project.root.glob("[!.]*"))


@pytest.mark.parametrize(
    ("args", "said"),
    [(["godhart"], "Did you mean goodhart"), (["--model", "x"], "add --live"), (["--trials=1"], "Add compare")],
)
def test_bad_usage_names_the_cure(empty_project, args, said):
    ran = empty_project.loop("demo", *args)
    assert ran.code == 2
    assert said in ran.err
