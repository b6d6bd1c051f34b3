"""The two ways in which all folds advance together, a *stage* of a few values of λ at a time."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from blockcvx._utils.arrays import Floats, Mask
from blockcvx._utils.threads import one_blas_thread
from blockcvx.solvers.backends import Settings, solve_sequence, solve_side_by_side

from .fold_fits import FoldFits
from .folds import Fold


@dataclass(frozen=True)
class Paths:
    """The folds that `builders` make, over `lams`, which must not increase.

    Attributes:
        support, refit: as in `cross_validate`.
    """

    builders: Sequence[Callable[[], Fold]]
    lams: Floats
    settings: Settings
    support: Mask | None
    refit: bool

    def kept(self, length: int, n_jobs: int | None) -> Generator[list[FoldFits], None, None]:
        """Stages of `length` values, from one run of the prox solver on threads of this process."""
        from joblib import effective_n_jobs

        folds = [build() for build in self.builders]
        settings = replace(self.settings, n_jobs=effective_n_jobs(n_jobs))
        trainings = [fold.training for fold in folds]
        solved = solve_side_by_side(trainings, self.lams.tolist(), settings, self.support)
        with closing(solved):
            while stage := list(islice(solved, length)):
                by_fold = zip(folds, zip(*stage, strict=True), strict=True)
                yield [FoldFits(*pair, settings, self.support, self.refit) for pair in by_fold]

    def rebuilt(
        self, length: int, n_jobs: int | None, prefer: str
    ) -> Generator[list[FoldFits], None, None]:
        """The same on joblib's workers, where only Θ lasts from one stage to the next."""
        from joblib import Parallel, delayed

        starts: Iterable[Floats | None] = [None] * len(self.builders)
        with Parallel(n_jobs, prefer=prefer) as parallel:
            for lams in np.split(self.lams, range(length, len(self.lams), length)):
                jobs = (
                    delayed(_solve_fold)(replace(self, builders=[build], lams=lams), start)
                    for build, start in zip(self.builders, starts, strict=True)
                )
                stage, starts = zip(*parallel(jobs), strict=True)
                yield list(stage)


def _solve_fold(path: Paths, start: Floats | None) -> tuple[FoldFits, Floats]:
    with one_blas_thread():  # BLAS rounds differently on different numbers of threads
        fold = path.builders[0]()
        solved = solve_sequence(
            fold.training, path.lams.tolist(), path.settings, path.support, start
        )
        fits = FoldFits(fold, list(solved), path.settings, path.support, path.refit)
        return fits, fits.release()
