"""The text files that a run keeps beside its journal, such as messages and feedback. Secrets are masked in them."""

from pathlib import Path

from untilgreen.core import State
from untilgreen.system import Journal
from untilgreen.system.secrets import mask

_FEEDBACK = "feedback.txt"


class RunLogs:
    def __init__(self, journal: Journal, state: State) -> None:
        self._journal = journal
        self._state = state

    def folder(self) -> Path:
        """Give the folder of the latest round."""
        folder = self._journal.round_folder(self._state.round)
        folder.mkdir(exist_ok=True)
        return folder

    def save(self, path: Path, content: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(mask(content.encode(errors="replace")))

    def save_feedback(self, feedback: str) -> None:
        self.save(self.folder() / _FEEDBACK, feedback)

    def feedback(self) -> str:
        """Read the output that goes with the latest verdict."""
        verdict = self._state.verdict
        path = self._journal.round_folder(verdict.round if verdict else 0) / _FEEDBACK
        return path.read_text(encoding="utf-8") if path.exists() else ""
