"""One module per solver, each imported only in the environment that holds that solver.

A module gives:

- ``PACKAGES``, the distributions whose versions the report states;
- ``TOLERANCES``, the values of its own tolerance to try, loosest first;
- ``variants(case)``, its other settings worth trying, the likely fastest first, and none if it
  cannot solve the case;
- ``prepare(case, **variant)``, which puts the arrays in the solver's preferred layout and returns
  the call to be timed: a tolerance in, one p×r Θ per λ out. All arithmetic is inside that call.
"""


def decades(loosest: int, tightest: int) -> list[float]:
    """10^−loosest down to 10^−tightest."""
    return [float(f"1e-{k}") for k in range(loosest, tightest + 1)]


def has_row_blocks(case) -> bool:
    """Whether each block is one whole row of Θ."""
    return len(case.cols) == 1 and case.rows.max() == 1


def block_columns(case) -> list[slice]:
    """The responses of each block column."""
    ends = case.cols.cumsum()
    return [slice(end - width, end) for width, end in zip(case.cols, ends, strict=True)]
