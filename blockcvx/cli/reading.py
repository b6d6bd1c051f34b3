"""The options that settle a file with two readings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from ..io import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Reading:
    """For the first file."""

    header: Annotated[
        bool | None,
        Option(
            help="Whether the first row holds names. This and the next five options are for the "
            "first file; for the second, add y, as in --y-header."
        ),
    ] = None
    row_names: Annotated[bool | None, Option(help="Whether the first column holds names.")] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The character between values, or tab.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark, . or ,")] = None
    skip_line: Annotated[
        list[int] | None, Option(metavar="N", help="A line to ignore, from 1; repeatable.")
    ] = None
    drop_column: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to ignore; repeatable.")
    ] = None
    missing: Annotated[
        list[str] | None, Option(metavar="CODE", help="A code for missing values, or none.")
    ] = None
    drop_missing: Annotated[bool, Option("--drop-missing", help="Drop incomplete rows.")] = False

    def options(self) -> "ReadOptions":
        from ..io import ReadOptions

        return ReadOptions(
            header=self.header,
            row_names=self.row_names,
            separator="\t" if self.separator in ("tab", r"\t") else self.separator,
            decimal=self.decimal,
            missing=[] if self.missing == ["none"] else self.missing or None,
            skip_lines=self.skip_line or (),
            drop_columns=self.drop_column or (),
        )


@dataclass(frozen=True, kw_only=True)
class YReading:
    """For the second file. The help of --header speaks for these."""

    y_header: Annotated[bool | None, Option(hidden=True)] = None
    y_row_names: Annotated[bool | None, Option(hidden=True)] = None
    y_separator: Annotated[str | None, Option(hidden=True)] = None
    y_decimal: Annotated[str | None, Option(hidden=True)] = None
    y_skip_line: Annotated[list[int] | None, Option(hidden=True)] = None
    y_drop_column: Annotated[list[str] | None, Option(hidden=True)] = None

    def options(self) -> "ReadOptions":
        choices = {name.removeprefix("y_"): value for name, value in vars(self).items()}
        return Reading(**choices).options()
