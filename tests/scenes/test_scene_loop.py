import numpy as np
import pytest
from landscapes import cube_of, field_classes

from hidegl_dask import HiDeGL

TRUTH = field_classes()


@pytest.fixture(scope="module")
def model():
    return HiDeGL().fit(cube_of(TRUTH))


def squares(offset):
    """A square of 5 x 5 labelled pixels in each of the twelve fields."""
    inside = ((np.indices(TRUTH.shape) - offset) % 24 < 5).all(axis=0)
    return np.where(inside, TRUTH, -1)


def test_test_polygons_count_as_one_trial_each(model):
    result = model.relabel(squares(4)).evaluate(squares(14))
    assert (len(result.truth), len(result.sample.strata)) == (300, 12)
    assert result.accuracy > 0.95
    assert 0.65 < result.interval[0] < 0.8


def test_a_wrong_polygon_is_one_suspect_and_a_few_odd_pixels_are_none(model):
    labels = squares(4)
    labels[4:9, 4:9] = 1
    labels[28:33, 21:26] = 1  # Two of its five columns reach into the next field.
    lines, columns = np.unravel_index(model.relabel(labels).suspects(), TRUTH.shape)
    assert len(lines) == 1
    assert 4 <= lines[0] < 9 and 4 <= columns[0] < 9


def test_the_estimate_is_of_the_map_after_the_neighbours_vote(model):
    labels = squares(4)
    ordinary = (labels < 0) & (model.relabel(labels).novelty_.values <= 0.5)
    novel = 1 - ordinary.sum() / (labels < 0).sum()
    mean_confidence = model.confidence_.values[ordinary].mean()
    assert mean_confidence * (1 - novel) - 1e-5 <= model.evaluate().accuracy <= mean_confidence + 1e-5
