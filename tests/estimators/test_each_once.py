"""Work that is done once, however often its result is asked for."""

import dask
import dask.array as da
import pytest
from samples import blobs

from hidegl_dask import HiDeGL
from hidegl_dask.maths.trust.classifier import Classifier


@pytest.fixture
def classified(monkeypatch):
    """How many rows each call of the classifier was given."""
    sizes = []
    for name in ("verdicts", "probabilities"):

        def counting(self, placement, *rest, real=getattr(Classifier, name)):  # noqa: B008
            sizes.append(len(placement))
            return real(self, placement, *rest)

        monkeypatch.setattr(Classifier, name, counting)
    return sizes


def test_the_fitted_rows_are_classified_once_for_each_set_of_labels(classified, tmp_path):
    X, y, _ = blobs()
    model = HiDeGL(verbose=False).fit(X, y)
    classified.clear()
    model.transduction_[:] = 7
    assert model.transduction_[0] == 0 and model.confidence_[0] == 1 and len(model.novelty_) == 40
    assert model.summary().n_rows == model.write(tmp_path / "result.csv").n_rows
    assert sum(classified) == 40
    assert model.relabel({0: "a", 39: "b"}).transduction_[1] == "a"


def test_lazy_results_share_one_pass(classified):
    X, y, _ = blobs()
    model = HiDeGL(verbose=False).fit(da.from_array(X, (10, 2)), y)
    classified.clear()
    lazy = model.transduction_, model.confidence_, model.novelty_
    assert not classified
    dask.compute(*lazy)
    assert sum(classified) == 40


def test_dir_makes_no_pass(classified):
    model = HiDeGL(verbose=False).fit(*blobs()[:2])
    classified.clear()
    assert {"transduction_", "fit"} <= set(dir(model))
    assert not classified
