"""Time `read_table` against `pandas.read_csv` on a CSV file of 100 MB."""

import argparse
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from blockcvx.io import read_table

COLUMNS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    megabytes = parser.parse_args().megabytes
    block = np.random.default_rng(0).standard_normal((100, COLUMNS))
    header = ",".join(f"x{j}" for j in range(COLUMNS)) + "\n"
    print("| Digits | MB | blockcvx (s) | pandas (s) | Ratio | Misrounded: blockcvx | pandas |")
    print("|---|---|---|---|---|---|---|")
    for digits in (17, 6):
        cells = [[f"{value:.{digits}g}" for value in row] for row in block]
        text = "".join(",".join(row) + "\n" for row in cells)
        copies = max(1, round(megabytes * 1e6 / len(text)))
        exact = np.tile([[float(cell) for cell in row] for row in cells], (copies, 1))
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "X.csv"
            file.write_text(header + text * copies)
            readers = (
                lambda file=file: read_table(file).values,
                lambda file=file: pd.read_csv(file).to_numpy(),
            )
            wrong = [np.count_nonzero(read() != exact) for read in readers]
            ours, theirs = (min(timeit.repeat(read, number=1, repeat=3)) for read in readers)
        print(
            f"| {digits} | {len(text) * copies / 1e6:.0f} | {ours:.2f} | {theirs:.2f} "
            f"| {ours / theirs:.2f} | {wrong[0]} | {wrong[1]} |"
        )


if __name__ == "__main__":
    main()
