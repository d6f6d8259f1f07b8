import json
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.proof import shop
from tests.support import LOOP, end_tree, pid_in

MARKUP = "<script>x</script></pre></details>]]> ``` | [a](http://example.invalid) ![i](x) \x1b]0;t\x07\x1b[31m\uffff"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def report(project, *args, **options):
    ran = project.loop("report", *args, **options)
    assert ran.code == 0, ran
    return ran.out


def test_a_run_of_real_pi_in_every_format(project):
    look, stop = {"shell": "cat verificar.sh"}, {"text": "All done."}
    server = project.model("pi", [look, {"shell": "echo first >notes"}, stop, look, {"shell": "touch done"}, stop])
    result = project.loop("Make it so", "--agent", "pi", "--json", env={"LOOP_LABEL": "replayed"}).json
    for name in ("text", "md", "html"):
        shown = report(project, "--format", name)
        for fact in ("Decided by the check", "Make it so", "+first", "FAIL: done is missing", "cat verificar.sh"):
            assert fact in shown, name
        assert shown.count("repeated: call 2, same result") == 1
        assert f"{server.usage.tokens:,} tokens" in shown
        assert "agent_end" not in shown
        assert "These figures are replayed." in shown
    assert "agent_end" in report(project, "--with-streams")
    data = json.loads(report(project, "--json"))
    assert {key: data[key] for key in result} == result
    requests = [step for row in data["history"] for step in row["steps"].get("agent", ()) if step["kind"] == "request"]
    assert sum(step["usage"]["input"] for step in requests) == server.usage.input
    suite = ElementTree.fromstring(report(project, "--format", "junit"))[0]
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("1", "0", "0")


def test_text_stays_text_and_secrets_are_masked(project):
    project.write("../markup", f"{MARKUP}\n::error::forged\n")
    project.write("verificar.sh", "#!/bin/sh\necho FAIL $(cat ../markup); cat ../markup; exit 1\n")
    project.env["DEPLOY_TOKEN"] = "made<up>secret&value"
    agent = 'cat ../markup | tee "<img src=x>"; echo "$DEPLOY_TOKEN" >leak; echo "LOOP_BLOCKED: $(head -1 ../markup)"'
    assert project.loop(f"# Task {MARKUP}", *project.scripted(agent)).ending == (3, "blocked", 1)
    shown = {name: report(project, "--format", name) for name in ("text", "md", "html", "junit", "json")}
    assert not [name for name, content in shown.items() if "\x1b" in content or "secret" in content]
    for page in (Page(shown["html"]), Page(MarkdownIt("commonmark").enable("table").render(shown["md"]))):
        assert not {"script", "img", "a", "link"} & set(page.tags)
        assert not {"src", "href"} & page.attributes
        assert page.text.count("<script>x</script></pre></details>]]> ``` | [a](http://example.invalid)") >= 5
        assert r"\x1b]0;t\x07" in page.text  # in the diff
        assert "+[masked:DEPLOY_TOKEN]" in page.text
    assert "<script>" in ElementTree.fromstring(shown["junit"]).find(".//failure").get("message")
    assert "\n::error" not in report(project, "--format", "md", env={"GITHUB_ACTIONS": "true"})


def test_the_holdout_is_left_out_unless_asked(project):
    hidden = project.write("../hidden.sh", "#!/bin/sh\necho the chair costs 45; exit 1\n").resolve()
    assert project.loop("--holdout", hidden, *project.scripted("touch done")).code == 5
    for name in ("text", "md", "html", "json", "junit"):
        shown = report(project, "--format", name, "--with-streams")
        assert "holdout_failed" in shown.replace("\\", "")
        assert "chair" not in shown
        assert "hidden.sh" not in shown
    assert "chair" in report(project, "--with-holdout")
    assert "chair" in report(project, "--with-holdout", "--json")


def test_running_and_dead_runs(project):
    runner = project.start(LOOP, *project.scripted("echo one >a", "echo $$ >../pid; exec sleep 600"))
    pid_in(project.base / "pid")
    for status, mark in (("running", "skipped"), ("dead", "error")):
        page = Page(report(project, "--format", "html")).text
        assert f"{status}: " in page
        assert "+one" in page
        assert "Round 2/8: not checked" in page
        assert ElementTree.fromstring(report(project, "--format", "junit")).find(f".//{mark}") is not None
        end_tree(runner)


def test_undone_and_watched_edits_are_shown(project):
    project.write("verificar.sh", "#!/bin/sh\nsh tests/a.sh\n")
    project.write("tests/a.sh", "exit 1\n")
    project.loop("--max", "2", *project.scripted("echo '# eased' >>verificar.sh", "echo 'exit 0' >tests/a.sh"))
    shown = report(project)
    assert "+# eased" in shown.partition("Changes to frozen files, undone")[2]
    assert "+exit 0" in shown.partition("Edits to tests that the green depends on")[2]


def test_a_huge_file_or_log_hides_nothing_else(project):
    project.write("verificar.sh", "#!/bin/sh\nseq 90000; echo 'FAIL: in the middle'; seq 90000; exit 1\n")
    project.loop("--max", "1", *project.scripted("seq 500000 >a; echo small >b; seq 500000 >c"))
    shown = report(project, "--format", "html")
    assert len(shown) < 2_000_000
    assert "+small" in shown
    assert "characters left out" in shown
    assert "FAIL: in the middle" in shown.partition("Check output, in digest")[2]


def test_the_round_after_which_the_tester_was_called_shows_it(empty_project):
    project = shop.make(empty_project)
    assert project.loop(shop.TASK, *shop.agent(project, [shop.ADDS_TWO, shop.DOUBLES], [shop.TESTS_DOUBLE])).code == 0
    page = report(project, "--format", "html")
    assert page.count('class="bar tester"') == 1
    first_round = Page(page).text.partition("Round 1/8")[2].partition("Round 2/8")[0]
    assert f"The work fails {shop.HIDDEN_NAME}" in first_round


def test_tests_that_the_tester_wrote_after_the_last_round_are_in_the_diff(empty_project):
    project = shop.make(empty_project)
    assert project.loop(shop.TASK, *shop.agent(project, [shop.DOUBLES], [shop.TESTS_DOUBLE])).code == 0
    assert "+        assert shop.double(7) == 14" in report(project)


def test_passing_tests_are_not_quoted(project):
    passes = 'for n in $(seq 300); do echo "tests/test_a.py::test_old_$n PASSED"; done'
    unknown_runner = "seq 100 | sed 's/^/went well: /'"
    ending = f"[ -f done ] || {{ echo 'FAIL: done is missing'; exit 1; }}\n{unknown_runner}\n"
    project.write("verificar.sh", f"#!/bin/sh\n{passes}\n{ending}")
    assert project.loop(*project.scripted("touch done")).code == 0
    for name in ("text", "md", "html"):
        shown = report(project, "--format", name)
        assert "FAIL: done is missing" in shown
        assert "300 lines on passing tests left out" in shown
        assert "PASSED" not in shown
        assert shown.count("went well") == 10


def test_a_journal_from_another_machine(project):
    project.loop(*project.scripted("touch done"))
    shutil.copy(project.run_folder() / "journal.jsonl", project.root / "copy.jsonl")
    shutil.rmtree(project.state)
    shown = report(project, "copy.jsonl")
    assert "verified: " in shown
    assert "not on this machine" in shown
    assert not project.state.exists()
    project.write("copy.jsonl", project.read("copy.jsonl").replace('"tree"', '"lost"'))
    ran = project.loop("report", "copy.jsonl")
    assert ran.code == 2
    assert "Copy the file again" in ran.err


def test_the_output_file_is_new_and_names_the_format(project):
    project.loop(*project.scripted("touch done"))
    assert report(project, "--output", "r.html") == ""
    assert project.read("r.html").startswith("<!doctype html>")
    project.write("mine.md", "mine")
    assert project.loop("report", "--output", "mine.md").code == 2
    assert project.read("mine.md") == "mine"
    assert "Cannot write" in project.loop("report", "--output", "no/such/r.md").err


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ((), "No run has been recorded"),
        (("nope",), "There is no run nope"),
        (("a/journal.jsonl",), "Cannot read the journal"),
        (("verificar.sh",), "is not a journal"),
        (("--format", "pdf"), "one of text, md, json, junit, html, pr"),
        (("--format", "md", "--json"), "Keep one"),
    ],
)
def test_bad_input(project, args, expected):
    ran = project.loop("report", *args)
    assert ran.code == 2
    assert expected in ran.err
