from .cross_validation import CrossValidation as CrossValidation
from .cross_validation import cross_validate as cross_validate
from .refitting import Refit as Refit
from .refitting import refit as refit
from .scikit_learn import BlockLasso as BlockLasso
from .scikit_learn import BlockLassoClassifier as BlockLassoClassifier
from .scikit_learn import BlockLassoClassifierCV as BlockLassoClassifierCV
from .scikit_learn import BlockLassoCV as BlockLassoCV
