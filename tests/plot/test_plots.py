import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import blockcvx as bc

NAMES = ["$\\frac{$", "_hidden", "plain", "idle"]
PROBLEM = bc.Problem(pd.DataFrame(2 * np.eye(4), columns=NAMES), [6, 4, 1, 0.0])


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.findobj(lambda artist: hasattr(artist, "get_text"))]


def test_theta_shows_the_coefficients_under_their_names(ax):
    assert bc.plot.theta(bc.solve(PROBLEM, 1), ax=ax) is ax
    np.testing.assert_allclose(ax.images[0].get_array()[:, 0], [2, 1, 0, 0])
    assert set(NAMES) <= set(texts(ax))


def test_a_lone_entry_survives_in_a_large_theta(ax):
    theta = np.zeros((20_000, 3))
    theta[12_345, 1] = -2
    assert bc.plot.theta(theta, ax=ax).images[0].get_array().min() == -2


def test_witness_shows_each_kind_of_block(ax):
    bc.plot.witness(bc.certify(PROBLEM, 1, [0, 1, 0, 0]), ax)
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_allclose(drawn["violating (1)"], [3])
    np.testing.assert_allclose(drawn["below 1 (2)"], [0.5, 0], atol=1e-9)
    assert any(NAMES[0] in text for text in texts(ax))


def test_path_draws_soft_thresholding(ax):
    bc.plot.path(bc.solve_path(PROBLEM, [4, 0, 1]), ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0, 3], [1, 2], [4, 0]])
    assert set(NAMES[:3]) <= set(texts(ax))


def test_window_states_its_intervals(ax):
    bc.plot.window(bc.recovery_window(PROBLEM, [1, 1, 0, 0]), ax)
    assert {"0.5 to 2", "above 0.5"} <= set(texts(ax))


def test_validation_marks_the_choice(ax):
    data = bc.datasets.make_block_regression(40, 10, 2, 2, 1, seed=0)
    result = bc.cross_validate(bc.Problem(data.X, data.Y, data.blocks))
    chosen = [line for line in bc.plot.validation(result, ax).lines if "chosen" in line.get_label()]
    assert chosen[0].get_xdata()[0] == result.lam


def test_graph_sorts_edges_and_saves(ax, tmp_path):
    bc.plot.graph([[1, 1, 0], [0, 1, 1], [0, 0, 1]], [[0, 1, 0], [0, 0, 0], [1, 0, 0]], ax)
    drawn = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert drawn == {"found (1)": [[1, 0]], "false (1)": [[2, 1]], "missed (1)": [[0, 2]]}
    bc.plot.save(ax, tmp_path / "graph.PDF")
    assert (tmp_path / "graph.PDF").read_bytes().startswith(b"%PDF")
