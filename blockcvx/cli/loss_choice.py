"""The options that choose a loss, and say which observations it is summed over."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from blockcvx.errors import InputError

if TYPE_CHECKING:
    from blockcvx.losses import Loss

LOSS = "squared (the default), logistic, multinomial, poisson or huber."
TASK = "The column of X or Y that gives each row's task, by name or position among the data."


@dataclass(frozen=True, kw_only=True)
class LossChoice:
    loss: Annotated[str | None, Option(metavar="NAME", help=LOSS)] = None
    delta: Annotated[
        float | None, Option(help="The error at which huber turns linear, 1 by default.")
    ] = None
    task: Annotated[str | None, Option(metavar="COLUMN", help=TASK)] = None
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave missing responses out, and keep their rows.")
    ] = False

    def build(self) -> "Loss":
        from blockcvx.losses import from_record

        record: dict[str, object] = {"name": "squared" if self.loss is None else self.loss.lower()}
        if self.delta is not None:
            if record["name"] != "huber":
                raise InputError("--delta goes with --loss huber")
            record["delta"] = self.delta
        loss = from_record(record)
        if loss.couples_responses and self.task is not None:
            raise InputError(
                f"--loss {loss.name} cannot have tasks, as its classes are the columns of Θ: give "
                "--loss logistic for tasks of two classes, or solve each task apart"
            )
        return loss


@dataclass(frozen=True, kw_only=True)
class LeastSquaresOnly:
    """The same options for a command that cannot take them, so that it can say what does."""

    loss: Annotated[str, Option(hidden=True)] = "squared"
    task: Annotated[str | None, Option(hidden=True)] = None
    skip_missing: Annotated[bool, Option("--skip-missing", hidden=True)] = False

    def check(self, command: str) -> None:
        if self.loss.lower() != "squared" or self.task is not None or self.skip_missing:
            raise InputError(
                f"{command} is for least squares on one complete design: solve, certify and "
                "window take --loss, --task and --skip-missing, and --drop-missing works here"
            )
