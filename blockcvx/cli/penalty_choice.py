"""The options that choose a penalty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from blockcvx.errors import InputError

if TYPE_CHECKING:
    from blockcvx.penalties import Penalty

_OWNERS = {"l1_ratio": ("sparse-group", "elastic-net"), "l1_weight": ("dirty",)}


@dataclass(frozen=True, kw_only=True)
class PenaltyChoice:
    penalty: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="linf (the default), l2, l1, sparse-group, dirty, elastic-net or nonnegative.",
        ),
    ] = None
    l1_ratio: Annotated[
        float | None,
        Option(
            help="The share of l1 in sparse-group, or of the norm in elastic-net; 0.5 by default."
        ),
    ] = None
    l1_weight: Annotated[
        float | None, Option(help="The price of dirty's individual part, 0.5 by default.")
    ] = None
    base: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What sparse-group or elastic-net (l2 by default) or nonnegative (linf) wraps.",
        ),
    ] = None
    nonnegative: Annotated[
        bool, Option("--nonnegative", help="Add the constraint Θ ≥ 0 to the penalty.")
    ] = False

    def build(self) -> "Penalty":
        from blockcvx.penalties import ElasticNet, Nonnegative, from_record

        record: dict[str, Any] = {"name": "linf" if self.penalty is None else _name(self.penalty)}
        if self.base is not None:
            if record["name"] in ("linf", "l2", "l1", "dirty"):
                raise InputError(
                    "--base goes with --penalty sparse-group, elastic-net or nonnegative"
                )
            record["base"] = {"name": _name(self.base)}
        for option, owners in _OWNERS.items():
            if (value := getattr(self, option)) is not None:
                takers = [r for r in (record, record.get("base", {})) if r.get("name") in owners]
                if not takers:
                    raise InputError(f"--{_name(option)} goes with --penalty {' or '.join(owners)}")
                takers[0][option] = value
        is_wrapped = record["name"] == "nonnegative" and "base" in record
        penalty = from_record(record["base"] if is_wrapped else record)
        if penalty.constrains or not (self.nonnegative or is_wrapped):
            return penalty
        if isinstance(penalty, ElasticNet):  # the same penalty, in the form that has proofs
            return ElasticNet(penalty.l1_ratio, Nonnegative(penalty.base))
        return Nonnegative(penalty)


def _name(typed: str) -> str:
    return typed.lower().replace("_", "-")
