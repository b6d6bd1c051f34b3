"""Install the peers apart from the project, and start processes in their environments."""

import json
import os
import subprocess
import sys
import venv
from contextlib import ExitStack
from pathlib import Path

REQUIREMENTS = {
    "main": ["spams-bin", "skglm", "scikit-learn", "cvxpy", "clarabel"],
    "adelie": ["adelie", "numpy<2"],
    "mne": ["mne"],
}
PEERS = {
    "skglm": "main",
    "spams": "main",
    "sklearn": "main",
    "adelie": "adelie",
    "clarabel": "main",
    "mne": "mne",
}
ONE_THREAD = os.environ | {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
}


def python_for(solver: str, envs: Path) -> Path:
    """The interpreter that has the solver, installed now if need be."""
    if solver not in PEERS:
        return Path(sys.executable)
    folder, requirements = envs / PEERS[solver], REQUIREMENTS[PEERS[solver]]
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != requirements:
        print(f"Installing {', '.join(requirements)} in {folder}", file=sys.stderr)
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        receipt.write_text("\n".join(requirements))
    return python


class Workers(ExitStack):
    """One lasting process per solver, so that each compiles once. Only one works at a time."""

    def __init__(self, envs: Path) -> None:
        super().__init__()
        self._envs = envs
        self._processes: dict[str, subprocess.Popen] = {}

    def ask(self, solver: str, request: dict) -> dict:
        """The worker's result, or the status "failed" if it ended; its traceback is on stderr."""
        if solver not in self._processes:
            command = [
                python_for(solver, self._envs),
                Path(__file__).with_name("worker.py"),
                solver,
            ]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, env=ONE_THREAD, text=True, **pipes)
            self._processes[solver] = self.enter_context(process)
            self.callback(process.terminate)
        process = self._processes[solver]
        print(json.dumps(request), file=process.stdin, flush=True)
        if reply := process.stdout.readline():
            return json.loads(reply)
        del self._processes[solver]
        return {"status": "failed"}
