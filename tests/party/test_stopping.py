import threading

import numpy as np
import pytest

from veilboost.boosting.binning import bin_columns
from veilboost.boosting.data import Column
from veilboost.boosting.params import Params
from veilboost.mpc.cores import LEAST_WORK, in_parallel
from veilboost.mpc.lattice import SCHEMES, Lattice
from veilboost.mpc.randomness import new_seed
from veilboost.mpc.stopping import StoppedError, StopSignal, check_stop
from veilboost.party.tables import DatasetConfig, read_table
from veilboost.party.tables.cells import connect


def test_each_long_local_step_heeds_the_signal_and_later_work_does_not(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,2\n")
    steps = [
        lambda: read_table(DatasetConfig(path=tmp_path / "a.csv")),
        lambda: bin_columns([Column("x", np.zeros(3, np.float32))], Params()),
        lambda: Lattice(SCHEMES[0], new_seed(), 3).sum_rows(np.zeros(3, np.uint16), 1),
        lambda: in_parallel(lambda part: part.stop == 2 and check_stop(), 2, work=2 * LEAST_WORK),
    ]
    signal = StopSignal()
    signal.set()
    for step in steps:
        with signal.heeded(), pytest.raises(StoppedError):
            step()
        step()


def test_a_query_that_would_never_end_is_interrupted():
    signal = StopSignal()
    with signal.heeded(), pytest.raises(StoppedError), connect(DatasetConfig(path="unused")) as database:
        threading.Timer(0.3, signal.set).start()
        database.execute("SELECT sum(hash(i)) FROM range(1_000_000_000_000_000) t(i)").fetchall()
