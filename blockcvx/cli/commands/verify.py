"""`blockcvx verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ..output import AsJson, finish
from ..plotting import Picture
from ..verdicts import Claim, Require, as_record, exit_status


def command(
    file: Annotated[Path, Argument(metavar="CERT", help="A file from certify --save.")],
    picture: Picture,
    require: Require = Claim.SUCCESS,
    as_json: AsJson = False,
) -> None:
    """Prove a saved certificate again from its data."""
    from ...certificate import verify

    certificate = verify(file)
    picture.draw("witness", certificate)
    finish(as_record(certificate) if as_json else certificate, exit_status(certificate, require))
