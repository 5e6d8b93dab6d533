import os
import pickle
import shutil
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.workloads import draw
from hidegl_dask import HiDeGL, InputError

X, y = (part[:700] for part in load_digits(return_X_y=True))
NAMES = ["<script>document.title='x'</script>", "<img src=x>", "$\\frac$", "_hidden", "&amp;", *"56789"]
ROWS = draw(y, 5, 0)
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def model():
    return HiDeGL().fit(X, {row: NAMES[y[row]] for row in ROWS} | {ROWS[0]: "7"})


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()


def test_the_report_shows_everything_in_a_browser_and_needs_nothing_else(model, page, tmp_path):
    model.report(path := tmp_path / "report.html")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())

    def column(section, number):
        return page.locator(f"#{section} td:nth-child({number})").all_inner_texts()

    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not complaints
    assert page.locator("script").count() == 0
    assert page.locator("img").evaluate("image => image.naturalWidth") > 500
    assert sorted(column("classes", 1)) == sorted(f"● {name}" for name in NAMES)
    assert sum(map(int, column("classes", 3))) == sum(map(int, column("confidence", 2))) == 700
    assert f"{model.evaluate().accuracy:.1%}" in page.locator("#scores").inner_text()
    assert str(ROWS[0]) in column("suspects", 1)[:3]
    assert column("suggestions", 1) == list(map(str, model.suggest(10)))
    assert "solving" in column("timings", 1)
    for width in (1200, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_lists_a_group_with_no_label(page, tmp_path):
    model = HiDeGL().fit(X, {row: y[row] for row in draw(y, 10, 0) if y[row] != 6})
    model.report(path := tmp_path / "report.html")
    page.goto(path.as_uri())
    rows = page.locator("#groups td:first-child").all_inner_texts()
    assert list(y[list(map(int, rows[:3]))]) == [6, 6, 6]


def test_a_report_on_a_handful_of_rows_says_what_it_cannot_tell(tmp_path):
    HiDeGL().fit([[0.0], [5.0]], [0, 1]).report(path := tmp_path / "report.html")
    assert "Too few labels" in path.read_text()
    assert "Every row has a label" in path.read_text()


def test_a_report_replaces_nothing_unasked(model, tmp_path):
    (path := tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        model.report(path)
    with pytest.raises(InputError, match=r"must end in \.html"):
        model.report(tmp_path / "labels.csv", overwrite=True)
    assert path.read_text() == "mine"


def test_the_map_keeps_classes_together_and_names_them_as_text(model):
    ax = model.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    tree, anchors, marks = ax.collections
    assert (len(tree.get_segments()), len(marks.get_offsets())) == (len(model.anchors_) - 1, len(ROWS))
    points, colours = (
        anchors.get_offsets(),
        np.unique(anchors.get_facecolors(), axis=0, return_inverse=True)[1],
    )
    assert KNeighborsClassifier(1).fit(points[::2], colours[::2]).score(points[1::2], colours[1::2]) > 0.9
    assert {text.get_text() for text in ax.get_legend().get_texts()} >= set(NAMES)


def test_a_graph_with_no_labels_has_a_map():
    assert len(HiDeGL().fit(X[:5]).plot(Figure().subplots()).collections[1].get_offsets()) == 5


def test_without_matplotlib_the_error_names_the_install_command(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=r"pip install 'hidegl-dask\[plot\]'"):
        model.plot()


def test_the_notebook_display_suits_each_state_of_a_model(model):
    shown = pickle.loads(pickle.dumps(model))._repr_mimebundle_()["text/html"]
    assert "50 labels in 10 classes" in shown
    assert "&lt;script&gt;" in shown
    assert "<script>" not in shown
    assert "no labels yet" in HiDeGL().fit(X[:50])._repr_html_()
    assert "HiDeGL" in HiDeGL()._repr_html_()
