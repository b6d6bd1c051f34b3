"""Problems beyond plain least squares: another loss, a design per task, or missing responses.

| File        | Its job                                                              |
|-------------|----------------------------------------------------------------------|
| design      | The data, with a weight on each observation, and products with X     |
| unpenalised | The intercept and the unpenalised columns, as an orthonormal basis   |
| point       | The loss, its Hessian and the dual point at one linear predictor     |
| separation  | Whether the unpenalised columns have a best fit                      |
| column      | One block column                                                     |
| form        | The whole problem                                                    |
"""

from .column import GeneralisedColumn
from .design import GeneralisedDesign, generalised_design
from .form import Generalised
from .point import Point

__all__ = ["Generalised", "GeneralisedColumn", "GeneralisedDesign", "Point", "generalised_design"]
