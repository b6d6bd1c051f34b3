"""Turn times into speed-ups."""

from dataclasses import dataclass
from statistics import geometric_mean

from cases import FAMILIES

# These cases are compared with one peer, and not with the fastest.
REFERENCE = {"group-lasso-path": "adelie", "lasso-path": "adelie", "tiny": "sklearn"}


@dataclass(frozen=True)
class Ratio:
    value: float
    lower_bound: bool = False

    def __str__(self) -> str:
        digits = ".0f" if self.value >= 100 else ".3g"
        return f"{'> ' if self.lower_bound else ''}{self.value:{digits}}×"


def speed_up(results: dict[str, dict], against: str | None = None) -> Ratio | None:
    """The fastest peer's time over ours; a lower bound if a stopped peer could be that peer."""
    ours = results.get("blockcvx", {})
    times = [
        (result["seconds"], False) if result["status"] == "reached" else (result["limit"], True)
        for solver, result in results.items()
        if solver != "blockcvx"
        and against in (None, solver)
        and result["status"] in ("reached", "stopped")
    ]
    if not times or ours.get("status") != "reached":
        return None
    seconds, stopped = min(times)
    return Ratio(seconds / ours["seconds"], stopped)


def speed_up_at_defaults(results: dict[str, dict], against: str | None = None) -> Ratio | None:
    """The same with each solver's own settings, whatever gap they leave."""
    runs = {solver: result.get("defaults", {}) for solver, result in results.items()}
    ended = {s: run | {"status": "reached"} for s, run in runs.items() if "seconds" in run}
    return speed_up({s: run for s, run in runs.items() if "status" in run} | ended, against)


def _mean(ratios: list[Ratio | None]) -> Ratio | None:
    if None in ratios:
        return None
    return Ratio(geometric_mean(r.value for r in ratios), any(r.lower_bound for r in ratios))


def _worst(ratios: list[Ratio | None]) -> Ratio | None:
    return None if None in ratios else min(ratios, key=lambda ratio: ratio.value)


def summary_rows(record: dict) -> list[list[str]]:
    """Each measure and its speed-up. A family is summed up only when it is complete."""
    results = record["results"]
    ratio = {name: speed_up(found, REFERENCE.get(name)) for name, found in results.items()}
    family = {key: [ratio.get(name) for name in names] for key, names in FAMILIES.items()}
    rows = {
        "ℓ1/ℓ∞, geometric mean": _mean(family["linf"]),
        "ℓ1/ℓ∞, worst case": _worst(family["linf"]),
        "ℓ1/ℓ2, geometric mean": _mean(family["l2"]),
        "ℓ1/ℓ2, worst case": _worst(family["l2"]),
        "Group lasso path, against adelie": ratio.get("group-lasso-path"),
        "Lasso path, against adelie": ratio.get("lasso-path"),
        "Logistic and multinomial paths, geometric mean": _mean(family["classes"]),
        "Logistic and multinomial paths, worst case": _worst(family["classes"]),
        "Tasks, against the block-diagonal route, geometric mean": _mean(family["tasks"]),
        "Tasks, against the block-diagonal route, worst case": _worst(family["tasks"]),
        "Held-out cases, geometric mean": _mean(family["held-out"]),
        "20×10 problem, against scikit-learn": ratio.get("tiny"),
    }
    ours, theirs = (record["start_up"].get(solver) for solver in ("blockcvx", "skglm"))
    for which in ("first", "later"):
        gain = Ratio(theirs[which] / ours[which]) if ours and theirs else None
        rows[f"{which.capitalize()} process, against skglm"] = gain
    return [[measure, str(gain)] for measure, gain in rows.items() if gain]
