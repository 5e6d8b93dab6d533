import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from benchmarks.workloads import draw, hide
from hidegl_dask import HiDeGL
from hidegl_dask.maths.trust.hierarchy import agglomerate, largest_groups_without


def members(parents):
    groups = [{node} if 2 * node < len(parents) else set() for node in range(len(parents))]
    for node, parent in enumerate(parents[:-1]):
        groups[parent] |= groups[node]
    return groups


@pytest.mark.parametrize("seed", range(3))
def test_on_a_complete_graph_the_hierarchy_is_wards(seed):
    points = np.random.default_rng(seed).normal(size=(40, 3))
    ours = members(agglomerate(csr_array(np.ones((40, 40))), points, np.ones(40)))
    for cut in cut_tree(ward(points)).T:
        assert all(set(np.flatnonzero(cut == group)) in ours for group in set(cut))


def test_dense_links_merge_before_sparse_ones():
    blocks = np.arange(30) % 3
    links = np.where(blocks[:, None] == blocks, 1, 0.01) * np.random.default_rng(0).uniform(1, 2, (30, 30))
    parents = agglomerate(csr_array(links + links.T), np.zeros((30, 0)), np.ones(30))
    groups = largest_groups_without(parents, np.array([0, 1]))
    assert adjusted_rand_score(groups == groups[2], blocks == 2) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_group_without_a_label_is_what_a_search_finds(seed):
    rng = np.random.default_rng(seed)
    parents = agglomerate(csr_array(np.ones((25, 25))), rng.normal(size=(25, 2)), np.ones(25))
    groups, labelled = members(parents), rng.choice(25, 4)
    for anchor, found in enumerate(largest_groups_without(parents, labelled)):
        free = [node for node, group in enumerate(groups) if anchor in group and group.isdisjoint(labelled)]
        assert found == max(free, default=-1)


def test_with_many_classes_the_likely_ones_give_whole_probabilities(tmp_path):
    X, y = make_blobs(1500, n_features=12, centers=50, cluster_std=4, random_state=0)
    X[7] = np.nan
    rows = np.setdiff1d(draw(y, 3, 0), 7)
    model = HiDeGL().fit(X, hide(y, rows))
    state, probabilities = model._state, np.delete(model.label_distributions_, 7, axis=0)
    assert state.solution.scores.numerator.shape[1] < 50 == probabilities.shape[1]
    np.testing.assert_array_equal(probabilities.argmax(axis=1), np.delete(model.transduction_, 7))
    np.testing.assert_array_equal(model.transduction_[rows], y[rows])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(probabilities.max(axis=1), np.delete(model.confidence_, 7))
    for runners_up in (2, 20):
        model.write(tmp_path / "out.csv", runners_up=runners_up, overwrite=True)
        table = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
        last = np.delete(table[f"confidence_{runners_up + 1}"], 7)
        np.testing.assert_allclose(last, np.sort(probabilities)[:, -runners_up - 1], atol=1e-4)
