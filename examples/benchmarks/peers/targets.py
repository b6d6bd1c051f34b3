"""Turn times into speed-ups, and speed-ups into targets met or missed."""

from dataclasses import dataclass
from statistics import geometric_mean

from cases import FAMILIES

# Where a target names one peer, the ratio is against that peer and not the fastest.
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


def _mean(ratios: list[Ratio | None]) -> Ratio | None:
    if None in ratios:
        return None
    return Ratio(geometric_mean(r.value for r in ratios), any(r.lower_bound for r in ratios))


def _worst(ratios: list[Ratio | None]) -> Ratio | None:
    return None if None in ratios else min(ratios, key=lambda ratio: ratio.value)


def _at_least(measure: str, ratio: Ratio | None, target: float | None) -> list[str]:
    if ratio is None:
        outcome = "not measured in full"
    elif target is None:
        outcome = ""
    elif ratio.value >= target:
        outcome = "met"
    else:
        outcome = "undecided" if ratio.lower_bound else "**missed**"
    return [measure, f"≥ {target}×" if target else "none", str(ratio or "–"), outcome]


def target_rows(record: dict) -> list[list[str]]:
    """Measure, target, result and outcome. A family is judged only when it is complete."""
    results = record["results"]
    ratio = {name: speed_up(found, REFERENCE.get(name)) for name, found in results.items()}
    family = {key: [ratio.get(name) for name in names] for key, names in FAMILIES.items()}
    rows = [
        _at_least("ℓ1/ℓ∞, geometric mean", _mean(family["linf"]), 25),
        _at_least("ℓ1/ℓ∞, worst case", _worst(family["linf"]), 5),
        _at_least("ℓ1/ℓ2, geometric mean", _mean(family["l2"]), 8),
        _at_least("ℓ1/ℓ2, worst case", _worst(family["l2"]), 3),
        _at_least("Group lasso path, against adelie", ratio.get("group-lasso-path"), 2),
        _at_least("Lasso path, against adelie", ratio.get("lasso-path"), 2),
        _at_least("Held-out cases, geometric mean", _mean(family["held-out"]), None),
        _at_least("20×10 problem, against scikit-learn", ratio.get("tiny"), 1),
    ]
    ours, theirs = (record["start_up"].get(solver) for solver in ("blockcvx", "skglm"))
    for which, target in [("first", 4), ("later", 20)]:
        gain = Ratio(theirs[which] / ours[which]) if ours and theirs else None
        rows.append(_at_least(f"{which.capitalize()} process, against skglm", gain, target))
    floor_row = ["Section IV case, in XᵀY products", "≤ 5", "–", "not measured in full"]
    solve = results.get("section-iv", {}).get("blockcvx", {})
    if solve.get("status") == "reached":
        products = solve["seconds"] / record["floor"]
        floor_row[2:] = f"{products:.2f}", "met" if products <= 5 else "**missed**"
    return [*rows, floor_row]
