"""Read what earlier releases stored. Every migration of a journal's records is here, and no stored file is rewritten.

A run that was resumed by a later release has records of both formats, so each record is recognised by its shape.

Two things that early journals lack need no migration, because the baseline can say that they are unknown: the names of
the tests at the start, and the toolchain. Such a run resumes without the guards that need them.
"""

from typing import Any

Record = dict[str, Any]


class Upgrader:
    """Upgrades the records of one journal, in order. Some migrations need to know of earlier records."""

    def __init__(self) -> None:
        self._settings: Record = {}
        self._is_green_at_start = False
        self._has_edits_in_doubt = False
        self._sealed_files: list[str] = []
        self._latest_verdict: Record = {}
        self._best_verdict: Record = {}  # of a ratchet

    def upgrade(self, record: Record) -> Record:
        match record["type"]:
            case "started":
                self._settings = record.get("settings", {})
            case "guarded" if "doubted" in record:
                self._has_edits_in_doubt = bool(record["doubted"])
            case "checked" if record.get("reused"):  # a faulty copy of the verdict before it
                return {"type": "ignored", "time": record["time"]}
            case "checked" if "stages" not in record:
                self._latest_verdict = self._verdict_with_stages(record)
                return self._latest_verdict
            case "measured" if _marks_the_best(record):
                self._best_verdict = self._latest_verdict
            case "tests_accepted" if record.get("hidden"):
                self._sealed_files = sorted(record["hidden"])
                return record | {"sealed": record["hidden"]}
            case "tests_hidden":
                return record | {"type": "snapshot"}
            case "tests_revealed":
                return record | {"type": "hidden_tests_kept", "tests": {"files": self._sealed_files}}
            case "held_out":
                return self._best_verdict_with_holdouts(record)
        return record

    def _verdict_with_stages(self, record: Record) -> Record:
        """Format 1 had one field for each kind of finding, and no list of stages."""
        findings_by_stage = _findings_by_stage(record, self._settings, self._sealed_files)
        stages = [_stage(name, record, findings) for name, findings in findings_by_stage.items()]
        holds = record.get("green") and not findings_by_stage.get("guards")
        added = {"stages": stages, "source_tree": record["tree"], "start": record.get("as_a_start", "")}
        if not record["round"]:
            self._is_green_at_start = bool(holds)
            added["reference"] = not self._has_edits_in_doubt  # format 1 implied this for round 0
        if holds and not record.get("proof"):
            added["proof"] = "none" if self._is_green_at_start else "red_to_green"
        return record | added

    def _best_verdict_with_holdouts(self, record: Record) -> Record:
        """Format 1 recorded a ratchet's hold-outs apart from any verdict."""
        verdict = self._best_verdict
        stages = list(verdict["stages"])
        if record.get("check") is not None:
            findings = _unless(record["check"], "holdout_failed")
            stages.append(_stage("holdout", verdict, findings))
        if record.get("metric") is not None:
            findings = _unless(record["metric"], "no_gain_unseen", "The number has improved")
            stages.append(_stage("holdout_metric", verdict, findings))
        return {"type": "best_judged", "time": record["time"], "verdict": {**verdict, "stages": stages}}


def _marks_the_best(measured: Record) -> bool:
    is_measured_anew = measured.get("best") and not measured.get("why")
    return bool(measured.get("kept") or is_measured_anew)


def _stage(name: str, verdict: Record, findings: list[Record]) -> Record:
    return {"stage": name, "tree": verdict["tree"], "findings": findings}


def _unless(passed: object, kind: str, text: str = "") -> list[Record]:
    return [] if passed else [{"kind": kind, "text": text}]


def _findings_by_stage(record: Record, settings: Record, sealed_files: list[str]) -> dict[str, list[Record]]:
    objection = record.get("objection", "")
    if record.get("draft") is not None:
        return {"draft": _unless(record["draft"], "bad_draft", objection)}
    stages = {}
    if settings.get("until") or settings.get("while"):
        red_kind = "hung" if record.get("hung") else "red"
        stages["check"] = _unless(record.get("green"), red_kind, record.get("failure", ""))
        if record.get("green"):
            stages["guards"] = _findings_of_the_guards(record)
    if record.get("hidden") is not None:
        stages["hidden_tests"] = [] if record["hidden"] else [{"kind": "disputed", "files": sealed_files}]
    if record.get("opinion") is not None:
        stage, kind = _OPINIONS[settings.get("judge")]
        if record.get("unreadable"):
            kind = "no_opinion"
        stages[stage] = _unless(record["opinion"], kind, objection)
    if record.get("holdout") is not None:
        stages["holdout"] = _unless(record["holdout"], "holdout_failed")
    return stages


# By the value of --judge: the stage that asked for an opinion, and the kind of finding that a "no" is
_OPINIONS = {None: ("review", "rejected"), "model": ("opinion", "not_accepted"), "self": ("opinion", "not_claimed")}


def _findings_of_the_guards(record: Record) -> list[Record]:
    findings: list[Record] = []
    for kind in ("dodged", "unproven"):
        if record.get(kind):
            findings.append({"kind": kind, "text": record[kind]})
    if record.get("leaning"):
        findings.append(_finding_of_edits(record))
    if record.get("suspected"):
        alarming = [line for line in record["suspect"] if line.get("alarming", True)]
        findings += map(_finding_of_a_suspect_line, alarming)
    for path, change in record.get("drift", {}).items():
        findings.append({"kind": "drifted", "text": change, "files": [path]})
    return findings


def _finding_of_edits(record: Record) -> Record:
    doubted = record.get("doubted", [])
    return {
        "kind": "doubted" if doubted else "edited",
        "text": ", ".join(doubted),
        "files": record.get("needed") or record.get("edited", []),
        "tests": record.get("dependent", []),
    }


def _finding_of_a_suspect_line(line: Record) -> Record:
    return {"kind": "suspect", "text": "{path}:{line} {what}".format(**line), "files": [line["path"]]}
