"""The user's answers to a run that needs review."""

from untilgreen.core.done.findings import Finding
from untilgreen.core.events import Event
from untilgreen.core.options.settings import Texts


class UserAccepted(Event, frozen=True, tag="user_accepted"):
    """The user accepts these findings, for the files as they are now."""

    findings: tuple[Finding, ...]
    taken_back: Texts = ()  # the tester's files that were removed, because the work fails their tests


class UserSentBack(Event, frozen=True, tag="user_sent_back"):
    """The user sends the work back with a remark, which is recorded beside this. The agent gets one more round."""
