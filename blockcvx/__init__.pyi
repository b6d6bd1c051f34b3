from . import datasets as datasets
from . import io as io
from .certificate import Certificate as Certificate
from .certificate import Verdict as Verdict
from .certificate import verify as verify
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import InputError as InputError
from .errors import SizeLimitError as SizeLimitError
from .modeling import RestrictedModel as RestrictedModel
from .modeling import restricted_model as restricted_model
from .partition import Partition as Partition
from .paths import Path as Path
from .paths import solve_path as solve_path
from .penalties import L1 as L1
from .penalties import L2 as L2
from .penalties import LInf as LInf
from .penalties import Penalty as Penalty
from .problem import Problem as Problem
from .solving import Solution as Solution
from .solving import Status as Status
from .solving import solve as solve
from .witness import certify as certify

__version__: str
