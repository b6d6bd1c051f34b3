"""Turn times into speed-ups."""

from dataclasses import dataclass
from statistics import geometric_mean

from cases import DEFAULTS_DATA, FAMILIES

# These cases are compared with one peer, and not with the fastest.
REFERENCE = {"group-lasso-path": "adelie", "lasso-path": "adelie", "tiny": "sklearn"}


@dataclass(frozen=True)
class Ratio:
    value: float
    lower_bound: bool = False
    digits: str = ".3g"

    def __str__(self) -> str:
        digits = ".0f" if self.value >= 100 else self.digits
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


@dataclass(frozen=True)
class Defaults:
    """One data set's paths, or its cross-validations, default against default."""

    l2: dict
    linf: dict
    glmnet: dict  # which has only ℓ2

    @classmethod
    def of(cls, results: dict[str, dict], data: str, job: str) -> "Defaults":
        def run(penalty: str, solver: str) -> dict:
            return results.get(f"{data}-{job}-{penalty}", {}).get(solver, {}).get("defaults", {})

        return cls(run("l2", "blockcvx"), run("linf", "blockcvx"), run("l2", "glmnet"))

    @property
    def l2_speed_up(self) -> Ratio | None:
        return _time_ratio(self.glmnet, self.l2)

    @property
    def linf_speed_up(self) -> Ratio | None:
        return _time_ratio(self.glmnet, self.linf)

    @property
    def linf_over_l2(self) -> Ratio | None:
        return _time_ratio(self.linf, self.l2)

    @property
    def error_ratio(self) -> Ratio | None:
        """Our held-out error with ℓ2 over glmnet's."""
        if "error" not in self.l2 or "error" not in self.glmnet:
            return None
        return Ratio(self.l2["error"] / self.glmnet["error"], digits=".4f")


def _time_ratio(run: dict, other: dict) -> Ratio | None:
    """The time of ``run`` over that of ``other``; a lower bound if ``run`` was stopped."""
    seconds = run.get("seconds", run.get("limit"))
    if seconds is None or "seconds" not in other:
        return None
    return Ratio(seconds / other["seconds"], run["status"] == "stopped")


def _mean(ratios: list[Ratio | None]) -> Ratio | None:
    if None in ratios:
        return None
    return Ratio(geometric_mean(r.value for r in ratios), any(r.lower_bound for r in ratios))


def _worst(ratios: list[Ratio | None], pick=min) -> Ratio | None:
    return None if None in ratios else pick(ratios, key=lambda ratio: ratio.value)


def summary_rows(record: dict) -> list[list[str]]:
    """Each measure and its speed-up. A family is summed up only when it is complete."""
    results = record["results"]
    ratio = {name: speed_up(found, REFERENCE.get(name)) for name, found in results.items()}
    family = {key: [ratio.get(name) for name in names] for key, names in FAMILIES.items()}
    paths, cvs = (
        [Defaults.of(results, data, job) for data in DEFAULTS_DATA] for job in ("path", "cv")
    )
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
        "Lead field, against MNE": ratio.get("lead-field"),
        "Default cross-validation with `L2`, against glmnet, geometric mean": _mean(
            [cv.l2_speed_up for cv in cvs]
        ),
        "Default cross-validation with `LInf`, against glmnet, geometric mean": _mean(
            [cv.linf_speed_up for cv in cvs]
        ),
        "Default paths with `L2`, against glmnet, geometric mean": _mean(
            [path.l2_speed_up for path in paths]
        ),
        "Time of an `LInf` path over its `L2` path, worst case (less is better)": _worst(
            [path.linf_over_l2 for path in paths], max
        ),
        "Held-out error with `L2` over glmnet's, worst case (less is better)": _worst(
            [cv.error_ratio for cv in cvs], max
        ),
        "Held-out cases, geometric mean": _mean(family["held-out"]),
        "20×10 problem, against scikit-learn": ratio.get("tiny"),
    }
    ours, theirs = (record["start_up"].get(solver) for solver in ("blockcvx", "skglm"))
    for which in ("first", "later"):
        gain = Ratio(theirs[which] / ours[which]) if ours and theirs else None
        rows[f"{which.capitalize()} process, against skglm"] = gain
    return [[measure, str(gain)] for measure, gain in rows.items() if gain]
