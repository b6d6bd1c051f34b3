from .penalty_check import check_penalty as check_penalty
