"""A certificate as JSON and as an exit status, for `certify` and `verify`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .output import Exit, attributes

if TYPE_CHECKING:
    from ..certificate import Certificate

FIELDS = (
    *("verdict", "lam", "margin", "unique", "distance", "rigorous", "solver"),
    *("dual_discrepancy", "own_support", "violations", "duplicates", "false_positives"),
    *("false_negatives", "max_error", "support", "tied", "zero", "lower", "upper", "theta"),
    *("nonzero", "excluded"),
    *("intercept", "subgradient", "dual_subgradient", "noise_term", "incoherence_term"),
)


class Claim(StrEnum):
    SUCCESS = "success"
    UNIQUE = "unique"
    EXACT = "exact"


Require = Annotated[
    Claim,
    Option(help="What must be proved, beside success, for exit status 0.", case_sensitive=False),
]


def as_record(certificate: "Certificate") -> dict[str, Any]:
    problem, names_of = certificate.problem, certificate.problem.names_of
    return attributes(certificate, FIELDS) | {
        # An estimate's own support is no hypothesis, so nothing is recovered.
        "exact_recovery": None if certificate.own_support else certificate.exact_recovery,
        "constant_columns": problem.constant_columns.nonzero()[0],
        "weights": problem.weights,
        "selected": list(names_of(certificate.nonzero)),
        "not_excluded": list(names_of(~certificate.nonzero & ~certificate.excluded)),
    }


def exit_status(certificate: "Certificate", required: Claim) -> Exit:
    claims = {Claim.UNIQUE: certificate.unique, Claim.EXACT: certificate.exact_recovery}
    verdict, claim = certificate.verdict.value, claims.get(required, True)
    if verdict == "failure" or claim is False:
        return Exit.FAILURE
    return Exit.SUCCESS if verdict == "success" and claim else Exit.UNDECIDED
