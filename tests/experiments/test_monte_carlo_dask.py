import json
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import blockcvx as bc
from blockcvx.cli import main
from blockcvx.experiments import FixedDesign, monte_carlo, run_experiment, run_trials

distributed = pytest.importorskip("distributed")
# A scheduler asks for this port even without a dashboard, and takes another if it is busy.
pytestmark = pytest.mark.filterwarnings("ignore:Port 8787 is already in use")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "protocol": "tcp://"}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_trials_run_on_the_workers(client):
    with joblib.parallel_config(backend="dask"):
        places = run_trials(lambda rng: {"worker": distributed.get_worker().address}, {}, 4)
    assert set(places["worker"]) <= set(client.nthreads())


def test_dask_and_resuming_on_it_change_nothing(client, tmp_path):
    X = np.random.default_rng(0).standard_normal((60, 24))[:, ::2]
    design = FixedDesign(X, np.arange(12) < 2, bc.Partition([2] * 6), sigma=1)
    run = partial(monte_carlo, design, {"lam": [0.2, 0.6]}, seed=7)
    run(2, checkpoint=tmp_path / "run.json")
    with joblib.parallel_config(backend="dask"):
        result = run(6, checkpoint=tmp_path / "run.json")
    pd.testing.assert_frame_equal(result.trials, run(6).trials, check_exact=True)


def test_an_error_on_a_worker_reaches_the_caller(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(bc.InputError, match="sigma is -1"):
        monte_carlo(bc.datasets.make_block_regression, {"sigma": -1}, 4, lam=1)


def test_the_command_runs_on_a_scheduler(client, capsys, tmp_path):
    pytest.importorskip("matplotlib")

    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    options = ["--quick", "--json", "--out", str(tmp_path), "--scheduler", client.scheduler.address]
    before = executed()
    with pytest.raises(SystemExit, match="0"):
        main(["experiment", "transition", *options])
    findings = json.loads(capsys.readouterr().out)["transition"]["findings"]
    assert findings == run_experiment("transition", quick=True).findings.to_dict("records")
    assert executed() > before
