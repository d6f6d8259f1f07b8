"""Secrets reach no message, log or report, and text that only looks like a mask stays text."""

import pytest

from tests.faults.scenes import FIX, once
from untilgreen.system import secret_values, secrets
from untilgreen.system.secret_checksums import Checksum


@pytest.fixture
def fresh(inside, monkeypatch):
    """A process that knows no secret yet, in the project's folder."""
    monkeypatch.chdir(inside.root)
    for cached in (secrets._known, secrets._variables):
        cached.cache_clear()
        inside.cleanup.callback(cached.cache_clear)
    return inside


def reports(project):
    shown = [project.loop("report", "--format", form) for form in ("md", "html", "json")]
    assert [report.code for report in shown] == [0, 0, 0]
    return "".join(report.text for report in shown)


def files_that_hold(project, value):
    return [path for path in project.state.rglob("*") if path.is_file() and value.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:pw1@db/shop", "postgres://app:[masked:password]@db/shop"),
        ("redis://:p@ss#1@cache:6379", "redis://:[masked:password]@cache:6379"),
        ("'postgres://app:madeU...5@db'", "'postgres://app:[masked:password]@db'"),
        ("https://madeUp0123456789abcdefgh@git.invalid/x", "https://[masked:password]@git.invalid/x"),
        ("jdbc:mysql://db/x?user=a&password=pw1&ssl=1", "jdbc:mysql://db/x?user=a&password=[masked:password]&ssl=1"),
    ],
)
def test_a_password_in_any_url_is_masked_once(fresh, monkeypatch, text, masked):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it holds the URL
    assert secrets.mask_text(text) == masked
    assert secrets.mask_text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:3000/@scope/name",
        "http://localhost:3000?to=me@example.invalid",
        "ssh://git@example.invalid:22/x",
        'f"postgres://{user}:{password}@{host}"',
        "postgres://app:${DB_PASSWORD}@db",
        "http://user:pass@example.invalid",
        "connect(user=user, password=given)",
    ],
)
def test_what_only_resembles_a_password_stays(fresh, text):
    assert secrets.mask_text(text) == text


def test_env_files_give_their_secrets_but_not_their_settings(fresh):
    lines = [
        "MAIL_PASSWORD=made-up-one # ours",
        'export SIGNING="madeUp\\"0002"',
        "HOOK='https://hooks.invalid/T01/madeUp0003'",
        "DATABASE_URL=postgres://app:made%40Up0004@db/shop",
        'PEM_KEY="first-line\nsecond-line"',
        "NODE_ENV=development",
        "DJANGO_SETTINGS_MODULE=my_shop.settings",
        "API=http://localhost:8000/v1",
        "HOST=192.168.1.10",
        "DB=dev.sqlite3",
        "POSTGRES_PASSWORD=postgres",
        "# OLD_TOKEN=commented-out",
    ]
    fresh.write("apps/web/.env.local", "\r\n".join(lines))
    fresh.write("apps/web/dev.sqlite3", "")
    fresh.write(".env.example", "TOKEN=your-token-here\n")
    assert {value for _, value in secret_values.in_env_files(fresh.root)} == {
        "made-up-one",
        'madeUp"0002',
        'madeUp\\"0002',
        "https://hooks.invalid/T01/madeUp0003",
        "postgres://app:made%40Up0004@db/shop",
        "made%40Up0004",
        "made@Up0004",
        "first-line\nsecond-line",
        "first-line",
        "second-line",
    }


@pytest.mark.parametrize("size", [1, 7, 5000])
@pytest.mark.parametrize("filler", [b"", b"x" * 16_370])
def test_a_stream_is_masked_wherever_it_is_cut(fresh, monkeypatch, size, filler):
    monkeypatch.setenv("PAY_TOKEN", "madeUp0005")
    data = filler + b" madeUp0005 db://a:pw1@b\nmadeUp0005"
    stream = secrets.StreamMask()
    parts = [stream.feed(data[start : start + size]) for start in range(0, len(data), size)]
    masked = b"".join([*parts, stream.flush()])
    assert masked == filler + b" [masked:PAY_TOKEN] db://a:[masked:password]@b\n[masked:PAY_TOKEN]"


@pytest.mark.parametrize("text", ["madeUp0006", "[masked:PAY_TOKEN]", "[masked::PAY_TOKEN]", "[masked:madeUp0006]"])
def test_typed_text_comes_back_exactly(fresh, monkeypatch, text):
    monkeypatch.setenv("PAY_TOKEN", "madeUp0006")
    recorded = secrets.mask_reversibly(text)
    assert "madeUp" not in recorded
    assert secrets.unmask(recorded) == text


def test_a_checksum_finds_its_secret_and_nothing_like_it():
    checksum = Checksum.of(b"(made.up*", "TOKEN", "salt")
    assert checksum.find_in(b"((made.up**") == b"(made.up*"
    assert checksum.find_in(b"(made-up*") is None


def test_what_the_check_prints_is_masked_for_the_agent_and_in_every_record(shop):
    shop.write(".gitignore", ".env\n")
    shop.write(".env", "MAILER=madeUp0007\n")
    shop.env["DATABASE_URL"] = "postgres://app:madeUp0008@db.invalid/shop"
    ran = once(shop, "true", "--until", "cat .env; echo $DATABASE_URL | tr : ' '; false")
    assert "MAILER=[masked:MAILER]" in shop.message(1)
    assert "madeUp" not in shop.message(1) + ran.text + reports(shop)
    assert files_that_hold(shop, "madeUp") == []


def test_the_diff_that_the_tester_and_the_reviewer_get_is_masked(shop):
    shop.write(".gitignore", ".env\n")
    shop.write(".env", "MAILER=madeUp0016\n")
    shop.commit()
    work = {"shell": f"{FIX}; sed s/=/:/ .env >settings"}
    model = shop.model("builtin", [work, {"text": "VERDICT: APPROVE"}])
    assert shop.loop("Raise the price.", "--agent", "builtin", "--review", "--hidden-tests").code == 0
    with_the_diff = [request.text for request in model.requests if "+MAILER:" in request.text]
    assert len(with_the_diff) == 2
    assert "madeUp" not in "".join(with_the_diff)


def test_a_report_from_another_shell_masks_what_the_run_masked(shop):
    shop.write(".gitignore", ".env\n")
    shop.write(".env", "MAILER=madeUp0009\n")
    agent = shop.scripted(f'{FIX}; echo "$PAY_API_KEY" >settings; cut -d= -f2 .env >>settings; rm .env')
    assert shop.loop(*agent, env={"PAY_API_KEY": "madeUp0010"}).code == 0
    shown = reports(shop)
    assert "+[masked:PAY_API_KEY]\n+[masked:MAILER]" in shown
    assert "madeUp" not in shown
    assert files_that_hold(shop, "madeUp") == []


def test_a_mask_in_a_task_is_not_expanded_on_a_resume_either(shop):
    shop.env["DEPLOY_TOKEN"] = "madeUp0011"
    task = "Fix this: bad token [masked:DEPLOY_TOKEN]"
    assert once(shop, "true", task).code == 1
    assert shop.loop("resume", "--max", 2).code == 1
    assert task in shop.message(1)
    assert task in shop.message(2)


def test_a_command_with_a_password_runs_as_typed_on_a_resume(shop):
    ran = once(shop, "true", "--until", "echo db://app:madeUp0012@db >>../seen; false")
    resumed = shop.loop("resume", "--max", 2)
    assert set((shop.base / "seen").read_text().split()) == {"db://app:madeUp0012@db"}
    assert "madeUp" not in ran.text + resumed.text + reports(shop)


def test_a_resume_that_lacks_a_secret_of_its_command_is_refused(shop):
    secret = {"PAY_TOKEN": "madeUp0013"}
    assert shop.loop("--until", "grep madeUp0013 price", "--max", 1, *shop.scripted("true"), env=secret).code == 1
    refused = shop.loop("resume", "--max", 2)
    assert refused.code == 2
    assert "the value of PAY_TOKEN" in refused.err
    assert shop.loop("resume", "--max", 2, env=secret).code == 1


@pytest.mark.parametrize(("flags", "seen"), [((), "hidden"), (("--no-hide-keys",), "madeUp0014")])
def test_only_the_agent_gets_the_model_key(shop, flags, seen):
    shop.env["OPENAI_API_KEY"] = "madeUp0014"
    show = f"echo ${{OPENAI_API_KEY:-hidden}} >>{shop.base}/seen"
    commands = ("--setup", show, "--until", f"{show}; ./verificar.sh", "--holdout", show, "--on-stop", show)
    ran = once(shop, f'[ -n "$OPENAI_API_KEY" ] && {FIX}', "--worktree", *commands, *flags)
    assert ran.code == 0, ran
    assert set((shop.base / "seen").read_text().split()) == {seen}


def test_a_projects_file_cannot_give_the_model_key_to_loop_verify(shop):
    shop.write("loop.toml", "hide-keys = false\n[ticket.one]\ncriteria.A1 = 'test -z \"$OPENAI_API_KEY\"'\n")
    assert shop.loop("verify", env={"OPENAI_API_KEY": "madeUp0015"}).code == 0
