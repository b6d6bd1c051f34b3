"""The options that choose a penalty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from blockcvx.errors import InputError

if TYPE_CHECKING:
    from blockcvx.penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class PenaltyChoice:
    penalty: Annotated[
        str, Option(metavar="NAME", help="linf, l2, l1, sparse-group, dirty or nonnegative.")
    ] = "linf"
    l1_ratio: Annotated[
        float | None, Option(help="The share of l1 in sparse-group, 0.5 by default.")
    ] = None
    l1_weight: Annotated[
        float | None, Option(help="The price of dirty's individual part, 0.5 by default.")
    ] = None
    base: Annotated[
        str | None,
        Option(
            metavar="NAME", help="What sparse-group (l2 by default) or nonnegative (linf) wraps."
        ),
    ] = None
    nonnegative: Annotated[
        bool, Option("--nonnegative", help="Add the constraint Θ ≥ 0 to the penalty.")
    ] = False

    def build(self) -> "Penalty":
        from blockcvx.penalties import Nonnegative, from_record

        record: dict[str, Any] = {"name": _name(self.penalty)}
        if self.base is not None:
            if record["name"] in ("linf", "l2", "l1", "dirty"):
                raise InputError("--base goes with --penalty sparse-group or nonnegative")
            record["base"] = {"name": _name(self.base)}
        for option, owner in (("l1_ratio", "sparse-group"), ("l1_weight", "dirty")):
            if (value := getattr(self, option)) is not None:
                takers = [r for r in (record, record.get("base", {})) if r.get("name") == owner]
                if not takers:
                    raise InputError(f"--{option.replace('_', '-')} goes with --penalty {owner}")
                takers[0][option] = value
        penalty = from_record(record)
        return Nonnegative(penalty) if self.nonnegative and not penalty.constrains else penalty


def _name(typed: str) -> str:
    return typed.lower().replace("_", "-")
