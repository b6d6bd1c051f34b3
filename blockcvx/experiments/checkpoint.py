"""Finished trials in a JSON file, so that an interrupted run can go on."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import NoReturn

from blockcvx.errors import InputError
from blockcvx.io.atomic import atomic_write

from .grids import Outcome

FORMAT = "blockcvx trials 1"
SECONDS_BETWEEN_WRITES = 2.0
WORK_PER_WRITE = 20  # a large file is written less often, so that writing stays a small share

Key = tuple[int, int]  # the number of the point, and that of the trial
Outcomes = dict[Key, Outcome]


class Checkpoint:
    """One file, which belongs to one set of settings."""

    def __init__(self, file: str | PathLike[str], settings: Mapping[str, object]) -> None:
        self._file = Path(file)
        self._settings = json.loads(json.dumps(settings))  # as they will be read back
        self._due = 0.0

    def read(self) -> Outcomes:
        """The saved trials; none if there is no file yet."""
        if not self._file.exists():
            return {}
        try:
            saved = json.loads(self._file.read_bytes())
            if saved["format"] != FORMAT:
                raise ValueError(saved["format"])
            settings = dict(saved["settings"])
            settings.pop("the version of blockcvx", None)  # which the first release wrote
            outcomes = {(int(at), int(k)): dict(outcome) for at, k, outcome in saved["trials"]}
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"checkpoint {str(self._file)!r} is not a readable file of saved trials: "
                "name another file"
            ) from error
        for name in self._settings | settings:
            if settings.get(name) != self._settings.get(name):
                self.refuse(f"it differs in {name}")
        return outcomes

    def refuse(self, reason: str) -> NoReturn:
        """Raise the error for a file from another run."""
        raise InputError(
            f"checkpoint {str(self._file)!r} belongs to other settings ({reason}): "
            "restore them, name another file or delete this one"
        )

    def write(self, outcomes: Outcomes) -> None:
        """Replace the file, atomically."""
        start = monotonic()
        trials = [[*key, outcomes[key]] for key in sorted(outcomes)]
        text = json.dumps({"format": FORMAT, "settings": self._settings, "trials": trials})
        with atomic_write(self._file) as stream:
            stream.write(text.encode())
        now = monotonic()
        self._due = now + max(SECONDS_BETWEEN_WRITES, WORK_PER_WRITE * (now - start))

    def write_if_due(self, outcomes: Outcomes) -> None:
        """`write`, unless the last write was too recent."""
        if monotonic() >= self._due:
            self.write(outcomes)
