import numpy as np

from veilboost.boosting.binning import bin_columns
from veilboost.boosting.data import Column
from veilboost.boosting.params import Params
from veilboost.boosting.sampling import private_key


def test_the_columns_sampled_do_not_depend_on_the_order_of_the_rows():
    """Rounding leaves both 0 and -0, and every job has its rows in a new order."""
    random = np.random.default_rng(0)
    values = random.normal(size=200).round().astype(np.float32)
    cuts = (bin_columns([Column("x", random.permutation(values))], Params()).candidates for _ in range(20))
    assert len({private_key(["x"], one.threshold) for one in cuts}) == 1
