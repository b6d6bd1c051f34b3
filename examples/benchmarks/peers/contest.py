"""Run the solvers on one case, the likely fastest first, and remember the peers' settings."""

import json
import math
import sys
from pathlib import Path

from cases import FAMILIES, Case
from environments import Workers
from tuning import cutoff

_NOT_LOGGED = ("trace", "versions", "objectives", "n_lams", "closest")


class Memory:
    """What the search found for each peer on each case, kept beside the peers' environments."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._found = json.loads(file.read_text()) if file.exists() else {}

    @staticmethod
    def _key(name: str, case: Case) -> str:
        return f"{name} {case.shape} {case.penalty} {case.lam:.9g}"  # changes with the recipe

    def recall(self, name: str, case: Case) -> dict[str, dict]:
        return dict(self._found.get(self._key(name, case), {}))

    def keep(self, name: str, case: Case, peer: str, result: dict) -> None:
        self._found.setdefault(self._key(name, case), {})[peer] = result
        draft = self._file.with_suffix(".tmp")
        draft.write_text(json.dumps(self._found, indent=1))
        draft.replace(self._file)


def _likely_order(name: str, case: Case) -> list[str]:
    if case.task is not None:
        return ["block_diagonal"]
    if name in FAMILIES["defaults"]:
        return ["glmnet"]
    if name in FAMILIES["sources"]:
        return ["mne"]
    if case.loss != "squared":
        return ["glmnet", "adelie", "skglm"]
    if case.is_path:
        return ["adelie", "sklearn", "skglm", "spams", "clarabel"]
    if case.penalty == "l2":
        return ["skglm", "sklearn", "spams", "adelie", "clarabel"]
    if name == "atp1d":  # collinear columns, on which first-order methods crawl
        return ["clarabel", "skglm", "spams", "sklearn", "adelie"]
    return ["skglm", "spams", "clarabel", "sklearn", "adelie"]


def run_case(
    name: str,
    case: Case,
    solvers: list[str],
    workers: Workers,
    memory: Memory,
    *,
    time_limit: float,
    retune: bool,
    recall: bool,
    trace: bool,
    reference: str | None,
) -> dict[str, dict]:
    """Each solver's result. The ``reference`` peer, if the case has one, gets the full limit.

    With ``recall``, the peers that are not among ``solvers`` get their last results.
    """
    known = {} if retune else memory.recall(name, case)
    peers = [peer for peer in _likely_order(name, case) if peer in solvers]
    peers.sort(key=lambda peer: known.get(peer, {}).get("cpu", math.inf))
    results, fastest = {}, math.inf
    only_defaults = name in FAMILIES["defaults"]

    def ask(solver: str, limit: float, settings: dict | None = None, defaults=False) -> dict:
        if only_defaults and not defaults:
            return {"status": "skipped"}
        request = {"case": name, "lam": case.lam, "limit": limit, "settings": settings}
        result = workers.ask(solver, request | {"trace": trace, "defaults": defaults})
        if result["status"] != "unsupported":
            shown = {k: v for k, v in result.items() if k not in _NOT_LOGGED}
            print(name, solver, json.dumps(shown), file=sys.stderr)
        return result

    def with_defaults(solver: str, result: dict, limit: float) -> dict:
        if (case.loss == "squared" and not only_defaults) or result["status"] == "unsupported":
            return result
        return result | {"defaults": ask(solver, limit, defaults=True)}

    for peer in peers:
        before = known.get(peer, {"status": "unknown"})
        to_beat = time_limit if peer == reference else min(time_limit, fastest)
        if before["status"] == "stopped" and before["limit"] >= to_beat:
            result = before | {"remembered": True}
        elif before["status"] == "reached":
            result = ask(peer, time_limit, before)
        else:
            result = ask(peer, min(time_limit, cutoff(to_beat)))
        result = with_defaults(peer, result, time_limit)
        memory.keep(name, case, peer, result)
        results[peer] = result
        if result["status"] == "reached":
            fastest = min(fastest, result["cpu"])
    if "blockcvx" in solvers:
        # Searched afresh, since it is the one that changes; a first run may also have to compile.
        limit = max(time_limit, 30)
        results["blockcvx"] = with_defaults("blockcvx", ask("blockcvx", limit), limit)
    if recall:
        for peer, result in memory.recall(name, case).items():
            if peer not in solvers:
                defaults = result.get("defaults", {}) | {"remembered": True}
                results[peer] = result | {"remembered": True, "defaults": defaults}
    return results
