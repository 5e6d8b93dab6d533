"""`examples=`: class names and annotated references."""

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.preprocessing import normalize

from hidegl_dask import AnchorGraph, HiDeGL, load
from hidegl_dask.cli import main
from hidegl_dask.errors import InputError

RNG = np.random.default_rng(0)
NAMES = np.array(["cards", "fees", "loans", "pins"])
TOPICS = np.repeat(np.arange(4), [300, 150, 100, 50])
MEANS = RNG.normal(size=(4, 128))
TEXTS = normalize(MEANS[TOPICS] + 1.5 * RNG.normal(size=(600, 128)))
VECTORS = normalize(MEANS + 2 * RNG.normal(size=(4, 128)))

TYPES = np.array(["acinar", "alpha", "beta", "delta", "ductal"])
GENES = np.array([f"gene-{i}" for i in range(300)])
RATES = RNG.lognormal(-0.5, 1.2, 300) * RNG.lognormal(0, 0.8, (5, 300))


def study(sizes, seed):
    """Counts with a bias of their own in each gene, in an order of their own."""
    rng, kinds = np.random.default_rng(seed), np.repeat(np.arange(5), sizes)
    counts = rng.poisson(RATES[kinds] * rng.lognormal(0, 0.35, 300) * rng.lognormal(0, 0.3, (len(kinds), 1)))
    obs = pd.DataFrame({"type": TYPES[kinds]}, [f"{seed}-{i}" for i in range(len(kinds))])
    atlas = anndata.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=GENES))
    atlas.obsm["X_pca"] = rng.normal(size=(len(kinds), 5))
    return atlas[:, rng.permutation(300)].copy()


REFERENCE = study([60, 200, 50, 30, 0], 1)[:, :285].copy()
QUERY = study([0, 80, 200, 60, 100], 2)
TRUTH = QUERY.obs["type"].to_numpy()
SHARED = TRUTH != "ductal"


@pytest.fixture(scope="module")
def texts():
    return HiDeGL().fit(TEXTS)


@pytest.fixture(scope="module")
def transferred():
    return HiDeGL().fit(QUERY, examples=(REFERENCE, "type"))


@pytest.mark.parametrize("offset", [0, 3 * normalize(RNG.normal(size=(1, 128))), 2 * TEXTS[:9].mean(axis=0)])
def test_names_alone_give_the_classes_wherever_they_lie(texts, offset):
    texts.relabel(examples=(VECTORS + offset, NAMES))
    assert texts.classes_.tolist() == NAMES.tolist() and len(texts.to_frame()) == len(TEXTS)
    assert np.mean(texts.transduction_ == NAMES[TOPICS]) > 0.97


@pytest.mark.parametrize("offset", [0, 2 * normalize(np.random.default_rng(1).normal(size=(1, 128)))])
def test_names_of_classes_that_do_not_occur_take_no_rows(texts, offset):
    absent = normalize(np.random.default_rng(2).normal(size=(8, 128)))
    texts.relabel(examples=(np.vstack([VECTORS, absent]) + offset, [*NAMES, *"abcdefgh"]))
    assert np.mean(texts.transduction_ == NAMES[TOPICS]) > 0.97
    assert "No rows resemble the examples of a, b, c" in str(texts.summary())


@pytest.mark.parametrize("y", [None, {0: "cards"}])
def test_names_give_a_few_tight_classes_whatever_the_length_of_the_rows(y):
    tight = 50 * normalize(MEANS[TOPICS] + 0.5 * np.random.default_rng(3).normal(size=(600, 128)))
    model = HiDeGL().fit(tight, y, examples=(VECTORS, NAMES))
    assert np.mean(model.transduction_ == NAMES[TOPICS]) > 0.97


def test_one_stray_label_does_not_drop_the_name_of_a_large_class():
    rng, topics = np.random.default_rng(4), np.repeat(np.arange(4), [800, 70, 70, 60])
    X = normalize(MEANS[topics] + 3 * rng.normal(size=(1000, 128)))
    stray = int(((X[:800] - X.mean(axis=0)) @ (VECTORS[0] - VECTORS.mean(axis=0))).argsort()[80])
    y = {stray: "cards", 800: "fees", 870: "loans", 940: "pins"}
    assert np.mean(HiDeGL().fit(X, y, examples=(VECTORS, NAMES)).transduction_ == NAMES[topics]) > 0.9


def test_fit_equals_relabel_and_relabel_forgets_the_examples(texts):
    y, examples = {0: "cards", 300: "fees"}, (VECTORS, NAMES)
    fitted = HiDeGL().fit(TEXTS, y, examples=examples)
    assert_array_equal(fitted.label_distributions_, texts.relabel(y, examples=examples).label_distributions_)
    assert texts.relabel(y).classes_.tolist() == ["cards", "fees"]


def test_labels_overrule_wrong_names_and_may_add_a_class(texts):
    y = {row: NAMES[TOPICS[row]] for row in range(0, 600, 12) if TOPICS[row] != 2}
    texts.relabel(y, examples=(VECTORS[:3], ["fees", "cards", "loans"]))
    assert np.mean(texts.transduction_ == NAMES[TOPICS]) > 0.97


def test_a_reference_gives_the_shared_types_and_leaves_the_others_apart(transferred):
    assert transferred.classes_.tolist() == TYPES[:4].tolist()
    assert np.mean((transferred.transduction_ == TRUTH)[SHARED]) > 0.98
    assert "acinar" not in transferred.transduction_
    novel = transferred.novelty_ > 0.5
    assert novel[~SHARED].mean() > 0.9 and novel[SHARED].mean() < 0.05
    assert transferred.unlabelled_groups()["size"].max() > 90
    summary = str(transferred.summary())
    assert "15 of the model's 300 are missing" in summary and "the examples of acinar" in summary


@pytest.mark.parametrize("seed", range(3))
def test_types_that_differ_little_beside_the_noise_all_survive_a_transfer(seed):
    rng, kinds = np.random.default_rng(seed), np.tile([0, 0, 0, 1, 1, 2], 200)
    rates = rng.lognormal(-1.5, 1, 1500) * rng.lognormal(0, [[0.15], [0.15], [0.4]], (3, 1500))
    cells = np.log1p(rng.poisson(rates[kinds] * rng.lognormal(0, 0.3, (1200, 1))))
    model = HiDeGL().fit(cells[:600], examples=(cells[600:], TYPES[kinds[600:]]))
    right = model.transduction_ == TYPES[kinds[:600]]
    assert min(right[kinds[:600] == kind].mean() for kind in range(3)) > 0.8
    assert model.confidence_.mean() < right.mean() + 0.05


def test_a_doublet_of_the_reference_does_not_hide_a_new_type():
    doublets = study([0, 0, 0, 0, 2], 1)[:, REFERENCE.var_names].copy()
    doublets.obs = pd.DataFrame({"type": "alpha"}, ["doublet-1", "doublet-2"])
    model = HiDeGL().fit(QUERY, examples=(anndata.concat([REFERENCE, doublets]), "type"))
    assert np.mean(model.novelty_[~SHARED] > 0.5) > 0.9


def test_labels_name_a_new_type_and_rename_one_of_the_reference():
    truth = np.where(TRUTH == "alpha", "A", TRUTH)
    y = {row: truth[row] for row in [*range(5), *range(435, 440)]}
    model = HiDeGL().fit(QUERY, y, examples=(REFERENCE, "type"))
    assert np.mean(model.transduction_ == truth) > 0.97


def test_a_model_with_examples_alone_goes_through_the_whole_loop(transferred, tmp_path):
    transferred.save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_array_equal(model.transduction_, transferred.transduction_)
    assert "ductal" in TRUTH[model.suggest(3)] and len(model.suspects()) == 0
    with pytest.warns(UserWarning, match="Too few labels"):
        assert np.isnan(model.evaluate().accuracy)
    rows = model.audit(100, random_state=0)
    low, high = model.evaluate(dict(zip(rows.tolist(), TRUTH[rows], strict=True)), warn=False).interval
    assert low < np.mean(model.transduction_ == TRUTH) < high
    more = study([0, 20, 20, 20, 0], 2)
    more.obs_names += "-more"
    assert np.mean(model.append(more, warn=False).to_frame()["label"][-60:] == more.obs["type"]) > 0.95


def test_the_command_takes_examples_with_no_labels(transferred, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    QUERY.write_h5ad("query.h5ad")
    REFERENCE.write_h5ad("ref.h5ad")
    command = "label query.h5ad --examples ref.h5ad ref.h5ad/obs/type -o types.csv --report types.html"
    outcome = CliRunner().invoke(main, command.split())
    assert outcome.exit_code == 0, outcome.output
    assert_array_equal(pd.read_csv("types.csv")["label"], transferred.transduction_)
    assert "LABELS or --examples" in CliRunner().invoke(main, ["label", "query.h5ad", "-o", "b.csv"]).output


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (VECTORS, "must be a pair"),
        ((VECTORS[:, :9], NAMES), "have 9 features, and X has 128"),
        ((VECTORS, NAMES[:3]), "examples cannot be used.*one label for each row"),
        ((VECTORS[:1], NAMES[:1]), "only one class"),
        ((VECTORS * np.nan, NAMES), "None of the examples has any features"),
        (None, "labels or examples"),
    ],
)
def test_bad_examples_are_refused(texts, examples, message):
    with pytest.raises(InputError, match=message):
        texts.relabel(examples=examples)


def test_two_atlases_own_principal_axes_are_not_taken_for_one_space():
    with pytest.raises(InputError, match="principal axes of its own"):
        HiDeGL().fit(QUERY).relabel(examples=(REFERENCE, "type"))


@pytest.mark.parametrize("model", [HiDeGL("L-accurate"), AnchorGraph()])
def test_methods_with_no_first_guess_refuse_examples(model):
    with pytest.raises(InputError, match="take no examples"):
        model.fit(TEXTS, examples=(VECTORS, NAMES))
