"""The compiled and sparse building blocks against slow dense versions."""

import os
import subprocess
import sys
import threading
import time

import dense_oracle as oracle
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from hidegl_dask import HiDeGL
from hidegl_dask.maths.anchoring import offsets
from hidegl_dask.maths.anchoring.tree import spanning_tree
from hidegl_dask.maths.features.projection import fit_projection
from hidegl_dask.maths.numerics.dense import product
from hidegl_dask.maths.numerics.kmeans import kmeans
from hidegl_dask.maths.numerics.pruning import largest_places, strongest, strongest_gram, strongest_sum
from hidegl_dask.maths.numerics.registers import DIGIT
from hidegl_dask.maths.numerics.search import CANDIDATES, divide, divide_for, find_nearest
from hidegl_dask.maths.numerics.solvers import solve
from hidegl_dask.maths.numerics.sparse import gram, multiply, multiply_transposed
from hidegl_dask.maths.numerics.threads import _crew, spread_over, together, using_threads


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(25))
def test_search_finds_the_nearest(seed):
    rng = np.random.default_rng(seed)
    n, k, rank, count = rng.integers(1, [700, 300, 70, 60])
    points, anchors = normal(rng, n, rank), normal(rng, k, rank)
    if seed % 2:  # many ties
        points, anchors = points.round(), anchors.round()
    nearest, distances = find_nearest(points, anchors, count)
    exact = cdist(points, anchors, "sqeuclidean")
    np.testing.assert_allclose(distances, np.sort(exact)[:, :count], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(exact, nearest, 1), rtol=1e-4, atol=1e-6)
    assert (np.diff(np.sort(nearest)) > 0).all()


@pytest.mark.parametrize("rank", [1, 2, 40, 1500])
def test_rounding_to_bytes_loses_no_neighbour_in_tight_clusters_far_apart(rank):
    rng = np.random.default_rng(rank)
    centres = normal(rng, 6, rank) * np.float32([[1], [1], [1], [30], [1000], [1e-3]])
    points, anchors = (centres[rng.integers(0, 6, n)] + 1e-3 * normal(rng, n, rank) for n in (100, 500))
    exact = np.sort(cdist(points, anchors, "sqeuclidean"))[:, :5]
    np.testing.assert_allclose(find_nearest(points, anchors, 5)[1], exact, rtol=1e-5)


PORTABLE = """
import sys, numpy as np
from hidegl_dask.maths.numerics import dense, registers, search
assert registers.DIGIT == np.float32
points, anchors, centres, candidates = np.load(sys.argv[1]).values()
found = search.find_nearest(points, anchors, 8, search.Cells(centres, candidates))
np.savez(sys.argv[1], *found, dense.product(points, centres.T))
"""


@pytest.mark.skipif(np.int8 != DIGIT, reason="this CPU takes the portable path in every other test")
def test_a_cpu_without_byte_products_gives_the_same_bits(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "arrays.npz"
    points, anchors = normal(rng, 3000, 37), normal(rng, 2000, 37)
    cells = divide(anchors)
    np.savez(path, points, anchors, cells.centres, cells.candidates)
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    subprocess.run([sys.executable, "-c", PORTABLE, path], env=os.environ | older, check=True)
    ours = *find_nearest(points, anchors, 8, cells), product(points, cells.centres.T)
    for theirs, own in zip(np.load(path).values(), ours, strict=True):
        np.testing.assert_array_equal(theirs, own)


@pytest.mark.parametrize("seed", range(12))
def test_a_row_of_a_dense_product_does_not_depend_on_the_others(seed):
    rng = np.random.default_rng(seed)
    n, d, m = rng.integers([1, 0, 0], [20 if seed % 2 else 3000, 300, 100])
    left, right = normal(rng, n, d), normal(rng, d, m)
    np.testing.assert_allclose(product(left, right), left.astype(float) @ right, atol=1e-4)
    np.testing.assert_array_equal(product(left[-1:], right), product(left, right)[-1:])


def test_pruned_search_finds_nearly_all_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    points, anchors = normal(rng, 2000, 6), normal(rng, 6000, 6)
    cells = divide(anchors)
    pruned, _ = find_nearest(points, anchors, 8, cells)
    assert cells.candidates.shape[1] < len(anchors) / 4
    assert (pruned[:, :, None] == find_nearest(points, anchors, 8)[0][:, None]).any(axis=1).mean() > 0.97
    with using_threads(3):
        np.testing.assert_array_equal(find_nearest(points, anchors, 8, divide(anchors))[0], pruned)


@pytest.mark.parametrize("dimension", [2, 4, 30])
def test_a_lone_far_anchor_is_found_by_the_rows_beside_it(dimension):
    rng = np.random.default_rng(0)
    anchors, lone = normal(rng, 8192, dimension), np.arange(1, 8192, 200)
    anchors[lone] *= np.geomspace(3, 30, len(lone), dtype=np.float32)[:, None]
    points = anchors[lone] + normal(rng, len(lone), dimension) / 100
    found = find_nearest(points, anchors, 1, divide_for(anchors, 10).rough())[0]
    np.testing.assert_array_equal(found, find_nearest(points, anchors, 1)[0])


def test_cells_list_as_many_candidates_as_the_rows_need():
    rng, widths = np.random.default_rng(0), []
    for dimension in (2, 8):
        points, anchors = normal(rng, 2000, dimension), normal(rng, 8192, dimension)
        cells = divide_for(anchors, 10)
        found, exact = (find_nearest(points, anchors, 8, each)[0] for each in (cells, None))
        assert (found[:, :, None] == exact[:, None]).any(axis=1).mean() > 0.985
        widths.append(cells.candidates.shape[1])
    assert widths[0] < CANDIDATES < widths[1]


@pytest.mark.parametrize("seed", range(5))
def test_sparse_products(seed):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((90, 40), density=0.2, format="csr", rng=rng)
    dense, right, left, weights = matrix.toarray(), rng.random((40, 7)), rng.random((90, 3)), rng.random(90)
    np.testing.assert_allclose(multiply(matrix, right), dense @ right)
    np.testing.assert_allclose(multiply_transposed(matrix, left), dense.T @ left)
    np.testing.assert_allclose(gram(matrix, weights).toarray(), dense.T * weights @ dense)
    system = gram(matrix) + sparse.eye_array(40)
    np.testing.assert_allclose(solve(system, right, 1e-12), np.linalg.solve(system.toarray(), right))


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 9, 16, 17, 33, 70])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_of_any_width(width, dtype):
    matrix = sparse.random_array((90, 40), density=0.05, format="csr", rng=width)
    dense = np.random.default_rng(0).random((40, width)).astype(dtype)
    rows, tolerance = matrix @ dense, 20 * np.finfo(dtype).eps
    np.testing.assert_allclose(multiply(matrix, dense), rows, rtol=tolerance)
    np.testing.assert_allclose(
        multiply(matrix, dense, (2, rows), (0.5, rows + 2)), 3.5 * rows + 1, rtol=tolerance
    )
    np.testing.assert_allclose(
        multiply_transposed(matrix, rows.astype(dtype)), matrix.T @ rows, rtol=tolerance
    )


def test_offsets_give_the_rows_back_in_every_unit():
    X = normal(np.random.default_rng(0), 3000, 6) * np.float32([1e3, 1, 1, 1, 0.1, 0])
    structure = HiDeGL(n_anchors=30).fit(X)._state.structure
    points, anchor_tree = structure.projection.apply(X), structure.graph.anchor_tree
    errors = np.abs(anchor_tree.points(anchor_tree.place(points)) - points.coordinates).max(axis=0)
    assert (errors <= points.coordinates.std(axis=0) / 30).all()


@pytest.mark.parametrize("decimals", [1, 12])
def test_strongest_keeps_each_rows_largest(decimals):
    matrix = sparse.random_array((60, 50), density=0.3, format="csr", rng=0)
    matrix.data = matrix.data.round(decimals) + 1
    matrix = matrix.astype(np.float32)
    kept = strongest(matrix, 14).toarray()
    np.testing.assert_array_equal(np.sort(kept)[:, -14:], np.sort(matrix.toarray())[:, -14:])
    assert (kept > 0).sum(axis=1).max() == 14
    np.testing.assert_array_equal(kept[kept > 0], matrix.toarray()[kept > 0])


def test_pruned_products_and_sums_are_the_pruned_whole():
    z = sparse.random_array((9000, 5000), density=0.002, format="csr", rng=0, dtype=np.float32)
    with using_threads(2):
        pruned, added = strongest_gram(z, 9), strongest_sum([z, z[::-1]], 9)
    assert abs(pruned - strongest(gram(z), 9)).max() < 1e-5
    assert abs(added - strongest(z + z[::-1], 9)).max() == 0


@pytest.mark.parametrize("width", [200, 5000])
def test_largest_places_are_in_order_whatever_the_sign(width):
    values = normal(np.random.default_rng(0), 30, width).round(1) + np.float32(0.01)
    values[0, ::17] += 100  # The sample of this row sets a floor that is too high.
    for count in (1, 150, 200):
        places = largest_places(values, count)
        np.testing.assert_array_equal(places, np.argsort(-values, kind="stable")[:, :count])


@pytest.mark.parametrize(("k", "exact"), [(1, False), (2, False), (300, False), (2500, True)])
def test_tree_is_the_minimum_spanning_tree(k, exact):
    rng = np.random.default_rng(k)
    anchors = normal(rng, k, 3) + 30 * rng.integers(0, 3, (k, 1)).astype(np.float32)
    tree = spanning_tree(anchors, *find_nearest(anchors, anchors, 3), exact)
    np.testing.assert_array_equal(tree.toarray(), oracle.tree(anchors))


def test_large_tree_spans_duplicates_and_islands():
    rng = np.random.default_rng(0)
    anchors = np.repeat(100 * normal(rng, 400, 3), 12, axis=0)
    tree = spanning_tree(anchors, *find_nearest(anchors, anchors, 4), exact=False)
    assert tree.nnz == 2 * (len(anchors) - 1)
    assert connected_components(tree)[0] == 1


def test_seeds_cover_a_rare_distant_group():
    rng = np.random.default_rng(0)
    points = np.vstack([normal(rng, 5000, 5), 50 + normal(rng, 5, 5)])
    assert (kmeans(points, 20, 3, rng).min(axis=1) > 40).any()


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "f2", "f4", "f8", "i8"])
@pytest.mark.parametrize(("metric", "rank"), [("cosine", 5), ("euclidean", None), ("standardized", 33)])
def test_rows_are_projected_in_one_pass_as_they_are_step_by_step(dtype, metric, rank):
    rng = np.random.default_rng(0)
    offset = {"u2": 40_000, "f4": 1e5, "f8": 1e12}.get(dtype, 0) * (metric != "cosine")
    rows = (offset + 100 * rng.random((500, 37))).astype(dtype)
    projection = fit_projection(rows, metric, rank, rng)
    rows[0], rows[1, 36] = 0, 255 if dtype == "u1" else 32767
    if dtype[0] == "f":
        rows[2, 3], rows[3, 36], rows[4, 0], rows[5] = np.nan, np.inf, -9999, np.nan
    quick, careful = projection.apply(rows), projection._project_carefully(rows)
    np.testing.assert_allclose(quick.coordinates, careful.coordinates, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(quick.discarded, careful.discarded, rtol=1e-2, atol=1e-5)
    np.testing.assert_array_equal(projection.apply(rows[-1:]).coordinates, quick.coordinates[-1:])


@pytest.mark.parametrize("k", [7000, 110_000])
def test_rows_may_be_visited_in_any_order(k):
    rng = np.random.default_rng(0)
    z = sparse.random_array((3000, k), density=2 / k, format="csr", rng=0, dtype=np.float32)
    points, anchors = normal(rng, 3000, 20), normal(rng, k, 20)
    np.testing.assert_allclose(multiply_transposed(z, points), z.T @ points, atol=1e-5)
    codes = offsets.encode(points, z, anchors, np.full(20, 2, np.float32))
    assert np.abs(codes - 8 * (points - z @ anchors)).max() < 0.501


def test_spread_work_keeps_its_order_and_its_errors():
    with using_threads(3):
        assert spread_over(lambda item: spread_over(abs, [-item] * 2), range(50)) == [
            [i, i] for i in range(50)
        ]
        with pytest.raises(ZeroDivisionError):
            spread_over(lambda item: 1 / item, range(-20, 20))


def test_a_core_that_falls_idle_joins_the_work_that_is_left():
    both = threading.Barrier(2, timeout=30)

    def late():
        while not _crew.get().idle._value:
            time.sleep(0.001)
        return sorted(spread_over(lambda _: both.wait(), range(2)))

    for steps in ((late, int), (int, late)):
        with using_threads(2):
            assert [0, 1] in together(*steps)


def test_nested_work_never_runs_on_more_threads_than_it_was_given():
    room = threading.Semaphore(3)

    def descend(depth):
        if depth:
            return all(spread_over(descend, [depth - 1] * 4))
        had_room = room.acquire(blocking=False)
        time.sleep(0.001)
        room.release()
        return had_room

    with using_threads(3):
        assert descend(4)
