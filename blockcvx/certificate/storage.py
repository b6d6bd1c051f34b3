"""The certificate file: a problem and a candidate, from which `verify` proves everything anew.

docs/certificate-file.md describes the format. No verdict or bound is stored.
"""

import json
import zipfile
import zlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ..errors import InputError, SizeLimitError
from ..io.atomic import atomic_write
from ..partition import Axis, Partition
from ..penalties import from_record, to_record
from ..problem import Problem
from ..text import plain
from ..validation import as_number, as_real_array, is_sparse
from .checker import Examination
from .frame import Frame
from .result import Certificate, RationalTheta
from .truth import compared_with

FORMAT, VERSION = "blockcvx-certificate", 1
MAX_BYTES = 8 * 2**30
MAX_MANIFEST_BYTES = 256 * 2**20
MAX_EXPANSION = 200  # of a compressed file past 256 MiB
MAX_DIGITS = 2**20  # hexadecimal, of one exact number
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError),
    TokenError,
)


def save(certificate: Certificate, file: str | PathLike[str]) -> None:
    problem, grid = certificate.problem, certificate.problem.blocks
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "lam": certificate.lam,
        "penalty": to_record(problem.penalty),
        "fit_intercept": problem.fit_intercept,
        "own_support": certificate.own_support,
        "solver": certificate.solver,
        "feature_names": problem.feature_names,
        "response_names": problem.response_names,
        "row_labels": grid.row_axis.labels and problem.block_names[0],
        "col_labels": grid.col_axis.labels and problem.block_names[1],
        "rational": {
            str(j): {
                "numerators": [[hex(int(n)) for n in row] for row in theta.numerators],
                "denominator": hex(theta.denominator),
            }
            for j, theta in certificate.rational.items()
        },
    }
    X = problem.X
    arrays: dict[str, Any] = {
        "manifest": np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8),
        **(
            {"X_data": X.data, "X_indices": X.indices, "X_indptr": X.indptr}
            if is_sparse(X)
            else {"X": X}
        ),
        "Y": problem.shaped(problem.Y),
        "row_block": grid.row_axis.owner,
        "col_block": grid.col_axis.owner,
        "weights": problem.weights,
        "sample_weight": problem.sample_weight,
        "scale": problem.scale,
        "support": certificate.support,
        "theta": certificate.theta,
        "truth": certificate.truth,
        "estimate": certificate.estimate,
    }
    arrays = {name: array for name, array in arrays.items() if array is not None}
    # What cannot be opened again must not be written.
    _check_size(sum(a.nbytes + 256 for a in arrays.values()), arrays["manifest"].nbytes, file)
    with atomic_write(file) as stream:
        np.savez(stream, **arrays)


def verify(file: str | PathLike[str], problem: Problem | None = None) -> Certificate:
    """Prove a saved certificate again from its data, trusting nothing in it and solving nothing.

    Given a `problem`, also check that the file is about that one.
    """
    path = Path(file)
    if not path.is_file():
        raise InputError(f"{str(path)!r} is not a file: pass a saved certificate")
    try:
        arrays = _read_arrays(path)
        manifest = json.loads(arrays["manifest"].tobytes())
        if manifest["format"] != FORMAT:
            raise ValueError("its manifest names another format")
        if manifest["version"] != VERSION:
            raise ValueError(f"it has format version {manifest['version']!r}; upgrade blockcvx")
        stored = _problem_from(manifest, arrays)
        lam = as_number("lam", manifest["lam"], positive=True)
        support, theta = stored.as_support(arrays["support"]), stored.as_theta(arrays["theta"])
        rational = _rational_from(manifest["rational"], support.shape[1])
        compared = [
            stored.as_theta(arrays[n], n) for n in ("truth", "estimate") if "truth" in arrays
        ]
        own_support, solver = manifest["own_support"] is True, manifest["solver"]
    except SizeLimitError:
        raise
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{str(path)!r} is not a usable blockcvx certificate: {plain(cause)}"
        ) from error
    if problem is not None:
        _require_same(stored, problem, path)

    examination = Examination(Frame(stored), lam, support, theta)
    if rational:
        examination.consider(rational)
    certificate = examination.certificate()
    certificate = replace(
        certificate,
        # The file's word is not enough to call a block selected.
        own_support=own_support
        and not (certificate.zero & ~certificate.tied & (stored.weights > 0)).any(),
        solver=solver if solver in ("prox", "clarabel", "scs") else None,
    )
    if not compared:
        return certificate
    if not np.array_equal(stored.as_support(stored.blocks.support_of(compared[0])), support):
        raise InputError(f"{str(path)!r} is inconsistent: its support is not that of its truth")
    return compared_with(certificate, *compared)


def _check_size(total: int, manifest: int, file: Any) -> None:
    if total > MAX_BYTES or manifest > MAX_MANIFEST_BYTES:
        raise SizeLimitError(
            f"{str(file)!r} takes {total:,} bytes, {manifest:,} of them in its manifest: past the "
            f"limits of {MAX_BYTES:,} and {MAX_MANIFEST_BYTES:,} for a certificate"
        )


def _read_arrays(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        total = sum(member.file_size for member in members)
        if "manifest.npy" not in archive.namelist():
            raise ValueError("it has no manifest")
        _check_size(total, archive.getinfo("manifest.npy").file_size, path)
        if len(members) > 100 or total > max(2**28, MAX_EXPANSION * path.stat().st_size):
            raise SizeLimitError(
                f"{str(path)!r} expands to {total:,} bytes in {len(members)} arrays, past a limit "
                f"of {MAX_EXPANSION} times its size or 100 arrays: store it uncompressed"
            )
        if len(set(archive.namelist())) < len(members):
            raise ValueError("it holds two arrays of one name")
        arrays = {}
        for member in members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{member.filename!r} is compressed in a way that NPZ is not")
            with archive.open(member) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
                if stream.read(1):  # reaching the end also checks the checksum
                    raise ValueError(f"{member.filename!r} is longer than its header says")
            if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
                raise ValueError(f"{member.filename!r} holds values of type {array.dtype}")
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _axis_from(owner: Any, labels: Any) -> Axis:
    if owner.ndim != 1 or not len(owner) or not 0 <= owner.min() <= owner.max() < len(owner):
        raise ValueError("its block numbers are out of range")
    sizes = np.bincount(owner)
    if not sizes.all() or (labels is not None and len(labels) != len(sizes)):
        raise ValueError("its blocks and their labels do not match")
    return Axis.of_owners(owner, labels and tuple(map(str, labels)))


def _problem_from(manifest: dict[str, Any], arrays: dict[str, Any]) -> Problem:
    rows = _axis_from(arrays["row_block"], manifest["row_labels"])
    cols = _axis_from(arrays["col_block"], manifest["col_labels"])
    if "X_data" in arrays:
        from scipy.sparse import csc_array

        parts = tuple(arrays[f"X_{part}"] for part in ("data", "indices", "indptr"))
        X = csc_array(parts, shape=(len(arrays["Y"]), rows.length))
        X.check_format(full_check=True)
    else:
        X = arrays["X"]
    problem = Problem(
        *(X, arrays["Y"], Partition(rows, cols), from_record(manifest["penalty"])),
        weights=arrays["weights"],
        fit_intercept=manifest["fit_intercept"],
        standardize="scale" in arrays,
        sample_weight=arrays.get("sample_weight"),
        feature_names=manifest["feature_names"],
        response_names=manifest["response_names"],
    )
    if problem.scale is not None:
        scale = as_real_array("scale", arrays["scale"])
        if scale.shape != problem.scale.shape or not np.allclose(scale, problem.scale, 1e-12, 0):
            raise ValueError("its scale factors are not the standard deviations of its X")
        # The proof is about the stored factors, which another machine may round differently.
        vars(problem)["scale"] = scale
    return problem


def _rational_from(record: dict[str, Any], n_columns: int) -> dict[int, RationalTheta]:
    def number(text: str) -> int:
        if len(text) > MAX_DIGITS:
            raise SizeLimitError(f"an exact number is past the limit of {MAX_DIGITS:,} digits")
        return int(text, 16)

    rational = {}
    for key, entry in record.items():
        numerators = np.array([list(map(number, row)) for row in entry["numerators"]], dtype=object)
        denominator = number(entry["denominator"])
        if not 0 <= int(key) < n_columns or denominator <= 0:
            raise ValueError("an exact solution has a bad block column or denominator")
        if numerators.size and numerators.ndim != 2:
            raise ValueError("an exact solution is ragged")
        rational[int(key)] = RationalTheta(numerators, denominator)
    return rational


def _require_same(stored: Problem, problem: Problem, path: Path) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}: pass a blockcvx.Problem")
    fields = (
        "X",
        "Y",
        "blocks",
        "penalty",
        "weights",
        "fit_intercept",
        "standardize",
        "sample_weight",
    )
    different = [f for f in fields if not _same(getattr(stored, f), getattr(problem, f))]
    if different:
        raise InputError(
            f"{str(path)!r} is about another problem: it differs in {', '.join(different)}"
        )


def _same(left: Any, right: Any) -> bool:
    if not hasattr(left, "ndim") or not hasattr(right, "ndim"):
        return type(left) is type(right) and bool(left == right)
    return left.shape == right.shape and not (left != right).sum()
