"""Users' text stays text in a terminal."""

import pandas as pd
from click.testing import CliRunner
from samples import blobs

from hidegl_dask import HiDeGL
from hidegl_dask.cli import main
from hidegl_dask.terminal import printable, shown

NAMES = ["\x1b[31mred", "a\nb", "c\rd\u202e", "L" * 5000]


def test_only_what_a_terminal_obeys_is_spelt_out():
    assert printable("\x1b]0;x\x07 \x9b \u2028") == r"\x1b]0;x\x07 \x9b \u2028"
    assert printable("café 猫 👩\u200d🔬 C:\\n") == "café 猫 👩\u200d🔬 C:\\n"
    assert shown("x" * 100) == "x" * 57 + "..."


def test_class_names_neither_escape_nor_stretch_the_lines():
    X, _, truth = blobs(groups=4)
    model = HiDeGL().fit(X, {row: NAMES[truth[row]] for row in range(0, 80, 4)})
    for text in (str(model.summary()), str(model.evaluate(warn=False))):
        assert r"a\nb" in text
        assert all(line.isprintable() and len(line) < 400 for line in text.split("\n"))


def test_an_error_that_quotes_the_input_has_no_escape(tmp_path):
    pd.DataFrame({NAMES[0]: [1.0, 2.0]}).to_parquet(tmp_path / "x.parquet")
    command = ["build", str(tmp_path / "x.parquet"), "--columns", "b", "--model", str(tmp_path / "m")]
    printed = CliRunner().invoke(main, command, color=True).output
    assert "[31mred" in printed and "\x1b" not in printed
