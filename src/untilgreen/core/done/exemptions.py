"""What a run has let through that the guards would otherwise refuse. A flow's final check allows it too."""

from collections.abc import Iterable

from msgspec import Struct

from untilgreen.core.done.findings import Finding, Kind, files_of
from untilgreen.core.options.settings import Settings, Texts
from untilgreen.core.text import exact_glob

# Findings on which the tester has the say. A user who accepts one takes the tester's place.
OF_THE_TESTER = (Kind.WRONG_TEST, Kind.DISPUTED, Kind.NO_TESTER, Kind.NO_PROOF, Kind.NEEDS_A_TEST)


class Exemptions(Struct, frozen=True, omit_defaults=True):
    files: Texts = ()  # their edits are allowed
    kinds: tuple[Kind, ...] = ()  # findings that name no file
    changed_tests: Texts = ()  # the old tests whose expectation was changed

    def plus(self, other: "Exemptions") -> "Exemptions":
        return Exemptions(
            files=tuple(dict.fromkeys(self.files + other.files)),
            kinds=tuple(dict.fromkeys(self.kinds + other.kinds)),
            changed_tests=tuple(dict.fromkeys(self.changed_tests + other.changed_tests)),
        )

    def applied_to(self, settings: Settings) -> Settings:
        globs = map(exact_glob, self.files)
        return settings.updated({"allow": (*settings.allow, *globs)})


def for_findings(findings: Iterable[Finding]) -> Exemptions:
    """Exempt exactly what these findings name."""
    about_files = []
    kinds = []
    for finding in findings:
        if finding.files and finding.kind not in OF_THE_TESTER:
            about_files.append(finding)
        else:
            kinds.append(finding.kind)
    return Exemptions(tuple(files_of(about_files)), tuple(dict.fromkeys(kinds)))
