"""The options that choose a penalty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from ..penalties import Penalty


@dataclass(frozen=True, kw_only=True)
class PenaltyChoice:
    penalty: Annotated[str, Option(help="linf, l2 or l1.")] = "linf"

    def build(self) -> "Penalty":
        from ..penalties import from_record

        return from_record({"name": self.penalty.lower()})
