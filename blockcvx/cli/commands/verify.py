"""`blockcvx verify`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from blockcvx.cli.options import TARGET, Grid, MatchRows, ProblemOptions
from blockcvx.cli.output import AsJson, finish
from blockcvx.cli.penalty_choice import PenaltyChoice
from blockcvx.cli.plotting import Picture
from blockcvx.cli.reading import Reading, YReading
from blockcvx.cli.verdicts import Claim, Require, exit_status
from blockcvx.errors import InputError

if TYPE_CHECKING:
    from blockcvx.certificate.storage import Stored
    from blockcvx.core.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The user's own files, which the certificate should be about."""

    data: Annotated[
        str | None, Option(metavar="X", help="Compare the data and the names with X and Y.")
    ] = None
    y: Annotated[str | None, Argument(metavar="Y", help="The responses, after --data X.")] = None
    target: Annotated[list[str] | None, Option(metavar="COLUMN", help=TARGET)] = None
    grid: Grid
    reading: Reading
    y_reading: YReading
    match_rows: MatchRows = True

    def problem(self, stored: "Stored") -> "Problem | None":
        """The file's problem, with the data, the names and any groups of these files."""
        from blockcvx.core.partition import Axis, Partition

        if self.data is None:
            if self != Comparison(grid=Grid(), reading=Reading(), y_reading=YReading()):
                raise InputError("Y and the options for reading it go with --data X: give that")
            return None
        shared = {name: value for name, value in vars(self).items() if name != "data"}
        data = ProblemOptions(x=self.data, choice=PenaltyChoice(), **shared).read()
        own = stored.problem
        X = data.X
        Y = data.Y
        if (X.values.shape, Y.values.shape) != (own.X.shape, own.Y.shape):
            raise InputError(
                f"{stored.file!r} is about another problem: its X is {own.X.shape} and its Y "
                f"{own.Y.shape}, but the data's are {X.values.shape} and {Y.values.shape}"
            )
        # The file's labels for its blocks are not in the data, so only given ones are printed.
        given = self.grid.partition(own.X.shape[1], own.Y.shape[1], X.columns, Y.columns)
        rows, cols = (Axis(a.sizes, a.order) for a in (own.blocks.row_axis, own.blocks.col_axis))
        blocks = Partition(
            given.row_axis if self.grid.rows else rows, given.col_axis if self.grid.cols else cols
        )
        if blocks != own.blocks:
            raise InputError(f"{stored.file!r} is about another problem: it differs in blocks")
        return own.restated(
            X=X.values,
            Y=Y.values,
            blocks=blocks,
            feature_names=X.columns,
            response_names=Y.columns,
            precision=X.precision,
        )


def command(
    file: Annotated[Path, Argument(metavar="CERT", help="A file from certify --save.")],
    comparison: Comparison,
    picture: Picture,
    require: Require = Claim.SUCCESS,
    as_json: AsJson = False,
) -> None:
    """Prove a saved certificate again from its data."""
    from blockcvx.certificate.storage import read
    from blockcvx.certificate.verification import verify_stored

    stored = read(file)
    certificate = verify_stored(stored, comparison.problem(stored))
    picture.draw("witness", certificate)
    status = exit_status(certificate, require)
    finish(certificate.to_dict() if as_json else certificate, status)
