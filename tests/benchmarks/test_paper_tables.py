from dataclasses import replace

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.paper import datasets, figures, methods, tables
from benchmarks.paper.measuring import REPORTED_DRAWS, Bench
from hidegl_dask.baselines import LGC


def test_draws_share_the_labels_among_the_classes():
    y = np.arange(300) % 3
    assert np.bincount(y[datasets.draw(y, 10, 0)]).tolist() == [4, 3, 3]
    assert set(datasets.draw(y, 12, 5)) == set(workloads.draw(y, 4, 5))
    assert not set(methods.SEARCH_DRAWS) & set(REPORTED_DRAWS)


def test_a_stopped_run_resumes_where_it_was(tmp_path):
    ((first,),) = Bench(None, tmp_path).percents("three-moon", LGC(), [3], range(1))
    (saved,) = tmp_path.iterdir()
    saved.write_text(saved.read_text().replace(str(first), "-1"))
    (whole,) = Bench(None, tmp_path).percents("three-moon", LGC(), [3])
    assert (whole[0], len(whole)) == (-1, 10)
    assert Bench(None, tmp_path).percents("three-moon", LGC(fidelity=0.02), [3], range(1))[0][0] > 50


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "MOON_GRID", {"n_anchors": [2, 60]})
    monkeypatch.setattr(methods, "SEARCH_DRAWS", [100])
    return Bench(None, tmp_path)


def test_the_table_shows_what_was_measured_beside_the_paper(bench):
    X, y = workloads.three_moon()
    model, draws = LGC().fit(X), [workloads.draw(y, 1, trial) for trial in range(10)]
    scores = [
        workloads.accuracy(model.relabel(workloads.hide(y, rows)).transduction_, y, rows) for rows in draws
    ]
    dataset = replace(datasets.DATASETS["three-moon"], label_counts=(3,), published={"LGC": (94.1,)})

    table = tables.accuracy_table(bench, dataset, only="^LGC$")
    assert "n_anchors=60" in table
    assert f"| LGC | {np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f} |" in table
    assert "| *Paper: LGC* | *94.1* |" in table
    assert "AGR" not in table


def test_the_last_panel_draws_a_tree_among_the_rows(bench):
    rows, anchors, tree = figures.panels(bench).axes[3].collections
    assert len(tree.get_segments()) == len(anchors.get_offsets()) - 1 == 59
    np.testing.assert_allclose(anchors.get_offsets().mean(axis=0), rows.get_offsets().mean(axis=0), atol=0.2)
