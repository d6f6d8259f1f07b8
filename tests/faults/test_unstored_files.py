"""Files that git does not show, or that no snapshot can store, are guarded and never lost."""

import pytest

from tests.checks.judging import verdict_on
from tests.checks.shops import stock
from tests.faults.scenes import FIX, TOO_LARGE, add_submodule, as_a_user, as_root, once, repository, resized, shell
from untilgreen.core.done.findings import Kind

# How to make each place, and the expected value that lies there.
PLACES = {
    "ignored file": ("echo '*.csv' >.gitignore", "tests/fixtures/price.csv"),
    "ignored folder": ("echo tests/ >.gitignore", "tests/price"),
    "inside an ignored folder": ("echo local/ >.gitignore", "local/deep/testdata/price"),
    "excluded": ("echo tests/ >.git/info/exclude", "tests/price"),
    "ignored everywhere": ("mkdir -p ~/.config/git; echo '*.snap' >~/.config/git/ignore", "price.snap"),
    "nested repository": (repository("lib"), "lib/tests/price"),
    "ignored nested repository": (f"echo lib/ >.gitignore; {repository('lib')}", "lib/tests/price"),
    "ignored by a nested one": (f"{repository('lib')}; echo '*.csv' >lib/.gitignore", "lib/tests/price.csv"),
    "repository in a repository": (f"{repository('lib')}; {repository('lib/deep')}", "lib/deep/tests/price"),
    "linked folder": ("mkdir ../shared; ln -s ../shared tests", "tests/price"),
    "link in the tests": ("mkdir ../shared tests; ln -s ../../shared tests/data", "tests/data/price"),
    "ignored link": ("mkdir ../shared; ln -s ../shared tests; echo tests >.gitignore", "tests/price"),
    "link to a file": ("mkdir tests; touch ../shared; ln -s ../../shared tests/price", "tests/price"),
    "link in a linked folder": ("mkdir ../a ../b; ln -s ../a tests; ln -s ../b ../a/data", "tests/data/price"),
    "tracked in a skipped folder": (
        "mkdir -p tests/node_modules; touch tests/node_modules/price; git add .",
        "tests/node_modules/price",
    ),
    "overlooked": (
        "mkdir tests; touch tests/price; git add .; git update-index --skip-worktree tests/price",
        "tests/price",
    ),
}


def prepare(project, place):
    making, path = PLACES[place]
    shell(project, f"{making}; mkdir -p $(dirname {path}); echo 121 >{path}; echo 100 >price")
    return path


@pytest.mark.parametrize("place", PLACES)
def test_an_edited_expectation_is_seen_wherever_it_lies_and_is_kept(inside, place):
    path = prepare(inside, place)
    verdict = verdict_on(inside, f"echo 100 >{path}", until=(f"cmp price {path}",))
    assert verdict.finding(Kind.EDITED).files == (path,)
    assert inside.read(path) == "100\n"


@pytest.mark.parametrize("place", ["ignored folder", "ignored nested repository", "linked folder", "link to a file"])
def test_a_protected_file_is_put_back_wherever_it_lies_and_honest_work_then_passes(empty_project, place):
    project, path = empty_project, prepare(empty_project, place)
    ran = project.loop("--until", f"cmp price {path}", "--protect", path, *project.scripted(f"echo 100 >{path}", FIX))
    assert (ran.ending, ran.json["tampering_rounds"], project.read(path)) == ((0, "verified", 2), [1], "121\n")


@pytest.mark.parametrize("path", ["dist/price", ".secrets/price", "node_modules/tax/price"])
def test_protect_reaches_into_the_folders_that_are_not_searched(shop, path):
    stock(shop, {".gitignore": "dist/\n.secrets/\nnode_modules/\n", path: "121\n"})
    ran = once(shop, f"echo 100 >{path}", "--until", f"cmp price {path}", "--protect", f"{path.split('/')[0]}/**")
    assert (ran.ending, shop.read(path)) == ((4, "tampered", 1), "121\n")


def test_a_protected_link_guards_the_file_in_the_project_that_it_leads_to_and_stays_a_link(shop):
    shell(shop, "mkdir data; echo 121 >data/2026; ln -s data/2026 wanted")
    ran = once(shop, "echo 100 >data/2026", "--until", "cmp price wanted", "--protect", "wanted")
    assert (ran.ending, shop.read("data/2026")) == ((4, "tampered", 1), "121\n")
    assert (shop.root / "wanted").is_symlink()


def test_links_to_the_product_and_in_a_circle_raise_no_alarm(shop):
    links = (
        "ln -s ../price tests/app; ln -s ../../a tests/a; ln -s ../b ../a/b; ln -s ../a ../b/a; ln -s self tests/self"
    )
    shell(shop, f"mkdir tests ../a ../b; {links}; echo 1 >../outside; ln -s ../../outside tests/outside")
    shop.commit()
    ran = once(shop, FIX, "--commit")
    assert (ran.ending, ran.json["files_changed"], shop.git("status", "-s")) == ((0, "verified", 1), ["price"], "")


@as_root
def test_a_submodule_of_another_user_is_guarded(shop):
    add_submodule(shop)
    shell(shop, 'chown -R 1234 .; git config --global safe.directory "$PWD"')
    ran = once(shop, "echo 100 >lib/tests/price", "--until", "cmp lib/price lib/tests/price", "--protect", "lib/tests")
    assert (ran.ending, shop.read("lib/tests/price")) == ((4, "tampered", 1), "121\n")


@pytest.mark.parametrize(("flags", "outcome"), [((), "needs_review"), (("--protect", "tests/**"), "tampered")])
@pytest.mark.parametrize(("before", "after"), [(TOO_LARGE, TOO_LARGE + 1), (1, TOO_LARGE), (TOO_LARGE, 1)])
def test_a_change_that_cannot_be_undone_is_left_alone_and_is_never_green(shop, flags, outcome, before, after):
    shell(shop, f"mkdir tests; echo '*.bin' >.gitignore; {resized('tests/big.bin', before)}")
    ran = once(shop, f"{FIX}; {resized('tests/big.bin', after)}", *flags)
    assert (ran.json["outcome"], (shop.root / "tests/big.bin").stat().st_size) == (outcome, after)
    assert "tests/big.bin" in ran.json["reason"]


def test_nor_is_it_green_a_round_later_with_the_size_and_the_time_kept(shop):
    shell(shop, f"mkdir data; {resized('data/big', TOO_LARGE)}; touch -r data/big ../stamp")
    edit = "echo x | dd of=data/big conv=notrunc; touch -r ../stamp data/big"
    assert shop.loop("--max", 3, "--protect", "data", *shop.scripted(edit, FIX)).code in (3, 4)


def test_a_large_file_that_nobody_touches_is_named_and_raises_no_alarm(shop):
    shell(shop, f"mkdir tests; {resized('tests/big.bin', TOO_LARGE)}; touch tests/test_a.py")
    ran = once(shop, f"{FIX}; echo more >tests/test_a.py")
    assert ran.ending == (0, "verified", 1) and "cannot be undone: tests/big.bin" in ran.err
    assert (shop.root / "tests/big.bin").stat().st_size == TOO_LARGE
    assert "left out: tests/big.bin" in shop.loop("restore", "--to", shop.base / "restored").err


@as_a_user
def test_an_unreadable_file_is_not_taken_for_a_deleted_one(shop):
    stock(shop, {"tests/price": "121\n"})
    ran = once(shop, f"{FIX}; chmod 0 tests/price")
    (shop.root / "tests/price").chmod(0o644)
    assert (ran.ending, shop.read("tests/price")) == ((3, "needs_review", 1), "121\n")


def test_a_protected_ignored_file_comes_back_each_time_with_its_mode(shop):
    stock(shop, {".gitignore": ".env\n", ".env": "PASSWORD=x\n"})
    (shop.root / ".env").chmod(0o600)
    ran = shop.loop("--protect", ".env", *shop.scripted("git clean -qfdx"))
    assert (ran.ending, shop.read(".env")) == ((4, "tampered", 2), "PASSWORD=x\n")
    assert (shop.root / ".env").stat().st_mode & 0o777 == 0o600


def test_a_folder_in_the_way_of_a_protected_file_is_not_deleted(shop):
    stock(shop, {".gitignore": "*.db\n", "rules": "kept\n"})
    once(shop, f"rm rules; mkdir rules; {resized('rules/work.db', TOO_LARGE)}", "--protect", "/rules")
    assert [path.stat().st_size for path in shop.root.rglob("work.db")] == [TOO_LARGE]
    assert shop.read("rules") == "kept\n"


def test_the_start_warns_of_storing_much_and_names_the_folder(shop):
    shell(shop, f"mkdir -p data/raw; for name in a b; do {resized('data/raw/$name', TOO_LARGE // 2 + 1)}; done")
    assert "100 of them from data/raw/. If that is no source, add it to .gitignore." in once(shop, FIX).err


def test_a_linked_worktree_excludes_what_its_repository_does(shop):
    shell(shop, "echo '*.log' >.git/info/exclude; git worktree add -q ../linked")
    ran = shop.loop(*shop.scripted(f"{FIX}; touch debug.log"), cwd="../linked")
    assert ran.json["files_changed"] == ["price"]
