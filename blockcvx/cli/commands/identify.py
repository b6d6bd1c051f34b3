"""`blockcvx identify`."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Argument, Option

from blockcvx.cli.destinations import Output
from blockcvx.cli.loss_choice import LeastSquaresOnly
from blockcvx.cli.options import SPEC
from blockcvx.cli.output import AsJson, Exit, finish, note
from blockcvx.cli.penalty_choice import PenaltyChoice
from blockcvx.cli.plotting import Picture
from blockcvx.cli.reading import Reading, YReading
from blockcvx.errors import InputError

if TYPE_CHECKING:
    from blockcvx.sysid import Identification
    from blockcvx.sysid.transitions import Names, Transitions


class BlankRows(StrEnum):
    BREAK = "break"
    IGNORE = "ignore"


@dataclass(frozen=True, kw_only=True)
class Trajectories:
    """The files of states and inputs, and how to find their runs and times."""

    files: Annotated[
        list[str], Argument(metavar="STATES", help="Trajectories, a row per time step.")
    ]
    inputs: Annotated[
        list[str] | None, Option(metavar="FILE", help="The inputs: a second file for each STATES.")
    ] = None
    input: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="An input among the columns of STATES.")
    ] = None
    run: Annotated[str | None, Option(metavar="COLUMN", help="Each row's run, or none.")] = None
    time: Annotated[str | None, Option(metavar="COLUMN", help="Each row's time, or none.")] = None
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="How dates are spelled, such as %d/%m/%Y.")
    ] = None
    blank_rows: Annotated[BlankRows | None, Option(help="Whether an empty row ends a run.")] = None
    reading: Reading
    y_reading: YReading

    def read(self) -> "Transitions":
        from blockcvx._utils.progress import Progress
        from blockcvx.sysid.trajectories.columns import RowOptions
        from blockcvx.sysid.trajectories.files import TrajectoryReader

        reader = TrajectoryReader(
            options=self.reading.options(),
            input_options=self.y_reading.options(),
            row_options=RowOptions(run=self.run, time=self.time, date_format=self.date_format),
            input_columns=self.input or (),
            blank_rows=self.blank_rows,
            drop_missing=self.reading.drop_missing,
        )
        with Progress("Reading"):
            transitions, notes = reader.read(self.files, self.inputs or ())
        note("\n".join(notes))
        return transitions


@dataclass(frozen=True, kw_only=True)
class Destinations:
    """The files to which the parts of the model are written."""

    out_a: Annotated[Path | None, Option(metavar="FILE", help="Write A here."), Output.TABLE] = None
    out_b: Annotated[Path | None, Option(metavar="FILE", help="Write B here."), Output.TABLE] = None
    out_offset: Annotated[
        Path | None, Option(metavar="FILE", help="Write the offset here."), Output.TABLE
    ] = None
    out_graph: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the graph here: columns drive rows."),
        Output.TABLE,
    ] = None

    def write(self, result: "Identification") -> None:
        from blockcvx.io import write_table

        for file, values, rows, columns in (
            (self.out_a, result.A, result.state_names, _lagged(result.state_names, result.lags)),
            (self.out_b, result.B, result.state_names, _lagged(result.input_names, result.lags)),
            (self.out_offset, result.offset[:, None], result.state_names, ("offset",)),
            (self.out_graph, result.graph, result.names, result.names),
        ):
            if file is not None:
                write_table(file, values, rows, columns)


def _lagged(names: "Names", lags: int) -> "Names":
    """The names of the columns of A or of B."""
    if names is None or lags == 1:
        return names
    return tuple(f"{name} lag {lag}" for lag in range(1, lags + 1) for name in names)


def command(
    data: Trajectories,
    choice: PenaltyChoice,
    refused: LeastSquaresOnly,
    destinations: Destinations,
    picture: Picture,
    state_sizes: Annotated[
        str | None, Option(metavar="SPEC", help=f"The subsystems: {SPEC}.")
    ] = None,
    input_sizes: Annotated[
        str | None, Option(metavar="SPEC", help="Groups of inputs, likewise; a size may be 0.")
    ] = None,
    lam: Annotated[
        float | None, Option(help="Give the penalised fit at this λ, from 0 to 1.")
    ] = None,
    lags: Annotated[
        str, Option(metavar="N", help="How many past steps the model uses, or auto to choose.")
    ] = "auto",
    gamma: Annotated[float, Option(help="The extended BIC's γ; less gives more edges.")] = 1.0,
    witness: Annotated[
        bool, Option("--witness", help="Certify each subsystem's penalised fit.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Estimate A, B and the graph of x⁺ = Ax + Bu + w from trajectories."""
    from blockcvx.sysid import identify

    n_lags = _as_lags(lags)
    refused.check("identify")
    penalty = choice.build()
    samples = data.read()
    if not samples.n_inputs and (input_sizes or destinations.out_b):
        raise InputError("there are no inputs: give --inputs FILE or --input COLUMN")
    states = _as_grouping(state_sizes, samples.n_states, samples.state_names)
    inputs = _as_grouping(input_sizes, samples.n_inputs, samples.input_names)
    result = identify(
        samples,
        state_sizes=states.sizes,
        input_sizes=inputs.sizes,
        state_groups=states.labels,
        input_groups=inputs.labels,
        lam=lam,
        lags=n_lags,
        penalty=penalty,
        gamma=gamma,
    )
    destinations.write(result)
    picture.draw("graph", result)
    verdicts = _verdicts(result) if witness else None
    status = Exit.SUCCESS
    if verdicts and "failure" in verdicts:
        status = Exit.FAILURE
    elif not result.converged or "undecided" in (verdicts or ()):
        status = Exit.UNDECIDED
    if as_json:
        finish(result.to_dict() | {"verdicts": verdicts}, status)
    if verdicts is None:
        finish(result, status)
    tally = ", ".join(f"{verdicts.count(kind)} {kind}" for kind in dict.fromkeys(verdicts))
    finish(f"{result}\nWitness by subsystem, for the penalised fit only: {tally}", status)


def _as_lags(text: str) -> int | Literal["auto"]:
    if text == "auto":
        return "auto"
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InputError(f"--lags is {text!r}: give a whole number of at least 1, or auto")
    return int(text)


class _Grouping(NamedTuple):
    """The subsystems, or the groups of inputs, in one of the two forms that `identify` takes."""

    sizes: int | list[int] | None = None
    labels: list[int] | list[str] | None = None


def _as_grouping(spec: str | None, width: int, names: "Names") -> _Grouping:
    """What a SPEC says. Unlike the sizes of blocks, these may be 0."""
    from blockcvx.io import parse_blocks

    if spec is None:
        return _Grouping()
    if re.fullmatch(r"[\[(]?\s*\d{1,9}([\s,;]+\d{1,9})+[\s,]*[\])]?", spec):
        return _Grouping(sizes=list(map(int, re.findall(r"\d+", spec))))
    labels = parse_blocks(spec, width, names)
    if isinstance(labels[0], str):
        return _Grouping(labels=labels)
    return _Grouping(sizes=sum(label == 0 for label in labels))


def _verdicts(result: "Identification") -> list[str]:
    from blockcvx._utils.progress import track

    count = len(result.graph)
    return [result.certify(i).verdict.value for i in track(range(count), "Certifying", count)]
