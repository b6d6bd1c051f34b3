"""The battery as files, and the scoring of files of answers, for solvers in other languages."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.io import savemat

from blockcvx import losses as built_in_losses
from blockcvx._utils.arrays import Floats, is_sparse
from blockcvx._utils.progress import track
from blockcvx._utils.validation import require_choice
from blockcvx.core.partition import Partition
from blockcvx.core.problem import Problem
from blockcvx.errors import InputError
from blockcvx.io import ReadOptions, atomic_write, read_table, read_theta
from blockcvx.io.reading import opening
from blockcvx.penalties import from_record, to_record

from .cases import Case, CaseResult, Result
from .catalogue import Losses, Penalties, battery
from .report import SolverReport

Folder = str | os.PathLike[str]
FORMATS = ("csv", "mat", "npz")
INDEX = "cases.csv"
REFERENCES = "references"
ANSWER_KINDS = (".csv", ".tsv", ".txt", ".npy", ".npz", ".mat")


def export_battery(
    folder: Folder,
    format: str = "csv",
    penalties: Penalties | None = None,
    supports: Iterable[str] | None = None,
    *,
    losses: Losses | None = None,
    seed: int = 0,
    digits: int | None = None,
) -> list[str]:
    """Write the battery with its solutions to a new or empty folder.

    `cases.csv` lists the cases. Each is a .mat or .npz file, or a folder of CSV files. Cases about
    Python's own kinds of array are left out, and a path becomes a case for each λ.

    Args:
        folder: it is made if it does not exist.
        format: "csv", "mat" or "npz".
        penalties, supports, losses: what the solver can do; see `battery`. All must be built in.
        seed: of the cases' random data.
        digits: also write each case's `reference_solution` to this many digits, as decimal text:
            Θ in the folder `references`, and the objective and both error bounds in `cases.csv`.

    Returns:
        The names of the cases.

    Example:
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> bc.testing.export_battery("cases", "csv", "l1", supports=[])[:2]
        ['l1-orthogonal', 'l1-planted']
        >>> np.loadtxt("cases/l1-orthogonal/solution.csv").tolist()
        [2.0, 0.0, 0.0, 0.0]
    """
    require_choice("format", format, FORMATS)
    made = battery(penalties, supports, losses=losses, seed=seed)
    cases = [exported for case in made for exported in _as_exported(case)]
    rows = [_index_row(case, format) for case in cases]
    if not all(case.problem.is_least_squares for case in cases):
        rows = [row | _loss_columns(case.problem) for row, case in zip(rows, cases, strict=True)]

    root = Path(folder)
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"folder {str(root)!r} is in use: name a new or empty one")
    try:
        root.mkdir(parents=True, exist_ok=True)
        # An interrupted export leaves the folder empty.
        with TemporaryDirectory(dir=root) as draft:
            for case, row in track(zip(cases, rows, strict=True), "Writing", len(cases)):
                _write(Path(draft, case.name), format, _arrays(case))
                if digits is not None:
                    row.update(_write_reference(Path(draft, REFERENCES), case, digits))
            for written in list(Path(draft).iterdir()):
                written.rename(root / written.name)
    except OSError as error:
        raise InputError(
            f"cannot write in {str(root)!r} ({error.strerror or error}): name a writable folder"
        ) from error
    index = io.StringIO()
    writer = csv.DictWriter(index, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with atomic_write(root / INDEX) as stream:
        stream.write(index.getvalue().encode())
    return [case.name for case in cases]


def _as_exported(case: Case) -> list[Case]:
    """What files can hold of a case."""
    if case.points:
        return [
            replace(point, name=f"{case.name}_{k}", grade=case.grade)
            for k, point in enumerate(case.points, start=1)
        ]
    return [] if case.arguments or case.before or is_sparse(case.problem.X) else [case]


def _index_row(case: Case, format: str) -> dict[str, str | float]:
    """The case's line of `cases.csv`."""
    problem = case.problem
    return {
        "name": case.name,
        "grade": case.grade,
        "format": format,
        "penalty": problem.penalty.name,
        "lam": case.lam,
        "objective": problem.objective(case.theta, case.lam),
        "intercept": int(problem.fit_intercept),
        "standardize": int(problem.standardize),
        "penalty_json": json.dumps(to_record(problem.penalty)),
    }


def _loss_columns(problem: Problem) -> dict[str, str | float]:
    """The further columns of `cases.csv` in a battery that goes beyond least squares."""
    return {
        "loss": problem.loss.name,
        "tasks": int(problem.task is not None),
        "missing": int(problem.n_missing > 0),
        "loss_json": json.dumps(built_in_losses.to_record(problem.loss)),
    }


def _arrays(case: Case) -> dict[str, Floats]:
    """The matrices of a case, by the names that they have in its files."""
    problem = case.problem
    shares = problem.sample_weight
    task = {} if problem.task is None else {"task": problem.task[:, None].astype(float) + 1}
    return {
        "X": problem.X,
        "Y": problem.Y,
        "lam": np.array([[case.lam]]),
        "row_groups": problem.blocks.row_axis.owner[:, None].astype(float) + 1,
        "col_groups": problem.blocks.col_axis.owner[:, None].astype(float) + 1,
        "weights": problem.weights,
        "sample_weight": np.ones((len(problem.Y), 1)) if shares is None else shares[:, None],
        "solution": case.theta,
        **task,
    }


def _write(stem: Path, format: str, arrays: dict[str, Floats]) -> None:
    if format == "csv":
        stem.mkdir()
        for name, array in arrays.items():
            np.savetxt(stem / f"{name}.csv", array, fmt="%.17g", delimiter=",")
    elif format == "mat":
        savemat(f"{stem}.mat", arrays)
    else:
        np.savez(f"{stem}.npz", **arrays)  # type: ignore[arg-type]  # none is allow_pickle


def _write_reference(folder: Path, case: Case, digits: int) -> dict[str, str]:
    """Write the case's precise Θ, and return its further columns of `cases.csv`."""
    from blockcvx.testing.reference import reference_solution

    reference = reference_solution(case.problem, case.lam, digits)
    folder.mkdir(exist_ok=True)
    theta = reference.as_decimals(reference.theta)
    np.savetxt(folder / f"{case.name}.csv", theta, fmt="%s", delimiter=",")
    columns = {
        "reference_objective": reference.objective,
        "objective_error": reference.objective_error,
        "theta_error": reference.theta_error,
    }
    return {
        name: "" if number is None else str(reference.as_decimals(number))
        for name, number in columns.items()
    }


def score_answers(
    folder: Folder, answers: Folder, tol: float = 1e-6, *, support: bool = True
) -> SolverReport:
    """Audit a folder of answers to an exported battery.

    The answer to a case is one matrix in a file named after it, such as `l2-planted.csv`. An
    answer that is missing or cannot be read fails its case.

    Args:
        folder: where `export_battery` wrote the cases.
        answers: the folder of answers, as .csv, .tsv, .txt, .npy, .npz or .mat files.
        tol, support: as in `check_solver`.

    Returns:
        The result of every case.

    Example:
        >>> import os
        >>> import numpy as np
        >>> import blockcvx as bc
        >>> names = bc.testing.export_battery("cases", "npz", "l1", supports=[])
        >>> os.mkdir("answers")
        >>> np.savetxt("answers/l1-orthogonal.csv", [2, 0, 0, 0])
        >>> report = bc.testing.score_answers("cases", "answers")
        >>> report.names("passed"), report.failures[0].reason
        (['l1-orthogonal'], 'no answer')
    """
    if not Path(answers).is_dir():
        raise InputError(f"answers is {str(answers)!r}, which is no folder: check the name")
    cases = _read_cases(Path(folder))
    files: dict[str, list[Path]] = {case.name: [] for case in cases}
    for file in sorted(Path(answers).iterdir()):
        if file.suffix.lower() in ANSWER_KINDS and file.stem.lower() in files:
            files[file.stem.lower()].append(file)
    if not any(files.values()):
        raise InputError(
            f"{str(answers)!r} holds no answer: name each file after its case, as in "
            f"{cases[0].name}.csv"
        )
    return SolverReport(
        tuple(
            _score(case, files[case.name], tol, support)
            for case in track(cases, "Scoring", len(cases))
        )
    )


def _score(case: Case, files: list[Path], tol: float, support: bool) -> CaseResult:
    if len(files) != 1:
        names = " and ".join(file.name for file in files)
        reason = f"{names} compete: keep one" if files else "no answer"
        return CaseResult.of(case, Result.FAILED, reason)
    try:
        theta = read_theta(files[0], (len(case.theta), case.theta.shape[1]), for_audit=True).values
    except InputError as error:
        return CaseResult.of(case, Result.FAILED, str(error))
    return case.judge(theta, tol, support=support)


def _read_cases(root: Path) -> list[Case]:
    """The cases as they were exported. Those of `battery` can differ between machines."""
    with opening(root / INDEX) as (path, _):
        rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        if not rows or not all(re.fullmatch(r"[\w-]+", row.get("name") or "") for row in rows):
            raise InputError("this is no list of cases: export the battery again")
        return [_read_case(root / row["name"], row) for row in rows]


def _read_case(stem: Path, row: dict[str, str]) -> Case:
    format = row["format"]
    require_choice("format", format, FORMATS)

    def read(name: str) -> Floats:
        if format != "csv":
            return read_table(f"{stem}.{format}:{name}", ReadOptions(trust_values=True)).values
        exact = ReadOptions(
            header=False, row_names=False, separator=",", decimal=".", trust_values=True
        )
        return read_table(stem / f"{name}.csv", exact).values

    record = row.get("loss_json")
    shares = read("sample_weight").ravel()
    problem = Problem(
        read("X"),
        read("Y"),
        blocks=Partition.from_labels(
            rows=read("row_groups").ravel().astype(int), cols=read("col_groups").ravel().astype(int)
        ),
        penalty=from_record(json.loads(row["penalty_json"])),
        weights=read("weights"),
        fit_intercept=row["intercept"] == "1",
        standardize=row["standardize"] == "1",
        sample_weight=None if (shares == 1).all() else shares,
        loss=built_in_losses.from_record(json.loads(record)) if record else None,
        missing="skip" if row.get("missing") == "1" else "error",
        task=read("task").ravel() - 1 if row.get("tasks") == "1" else None,
    )
    return Case(row["name"], row["grade"], problem, read("lam").item(), read("solution"))
