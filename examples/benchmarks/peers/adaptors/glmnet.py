"""glmnet: paths and cross-validation, timed inside one lasting R process."""

import select
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from judge import Choice
from timing import SelfTimed

from . import decades, has_row_blocks

PACKAGES = ["glmnet"]
TOLERANCES = decades(12, 28)
POWER = 0.5  # the tolerance bounds a squared step


class _Session:
    """glmnet.R, started again after a fit that had to be stopped."""

    def __init__(self):
        self._process = None
        self.loaded = None  # stands for the arrays that R holds

    def ask(self, *words):
        if not self._process:
            command = ["Rscript", Path(__file__).with_suffix(".R"), FOLDER]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen(command, bufsize=0, **pipes)
        self._process.stdin.write(f"{' '.join(map(str, words))}\n".encode())
        return self.reply()

    def reply(self, limit=None):
        if not select.select([self._process.stdout], [], [], limit)[0]:
            self._process.kill()
            self._process.communicate()
            self._process = self.loaded = None
            raise TimeoutError
        if not (words := self._process.stdout.readline().decode().split()):
            raise RuntimeError("R ended; its message is above")
        return words


_SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(_SCRATCH.name)
_R = _Session()


def version(name):
    return _R.ask("version")[0]


def variants(case):
    if not case.has_intercept or case.penalty != "l2" or not has_row_blocks(case):
        return []
    found = [{"layout": "dense"}]
    if np.count_nonzero(case.X) < case.X.size / 2:
        found.append({"layout": "sparse"})
    if case.loss == "logistic":
        found.append({"layout": "dense", "method": "modified.Newton"})
    return found


def prepare(case, layout, method="Newton"):
    d, p, r = case.shape
    folds = np.empty(0) if case.folds is None else case.folds + 1.0
    arrays = {"X": case.X, "Y": case.Y, "lams": case.lams, "folds": folds}

    def run(tol, limit):
        if _R.loaded is not run:
            for name, array in arrays.items():
                array.ravel("F").tofile(FOLDER / name)
            _R.ask("read", d, case.loss, case.standardised, layout, method)
            _R.loaded = run
        _R.ask("fit", tol or "NA")
        wall, cpu = map(float, _R.reply(limit))
        _R.reply()
        thetas = np.fromfile(FOLDER / "thetas").reshape(r, -1, p).transpose(1, 2, 0)
        if case.folds is None:
            return thetas, wall, cpu
        errors = np.fromfile(FOLDER / "errors") / r  # it sums over the responses
        best = errors.argmin()
        return Choice(case.lams[best], thetas[best], errors[best]), wall, cpu

    return SelfTimed(run)
