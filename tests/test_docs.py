"""The manual's samples run, and its links lead somewhere."""

import inspect
import re
from pathlib import Path

import click
import pytest

import hidegl_dask
from hidegl_dask import baselines
from hidegl_dask.cli import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if SAMPLE.search(page.read_text("utf-8"))], ids=name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for sample in SAMPLE.findall(page.read_text("utf-8")):
        exec(compile(sample, page, "exec"), names)
    assert any(getattr(value, "__module__", "").startswith("hidegl_dask") for value in names.values())


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_and_headings(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_ci_runs_the_readmes_commands():
    commands = re.findall(r"^python3 -m venv .*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert len(commands) == 2
    assert set(commands) <= set((ROOT / ".ci/run").read_text().splitlines())


def public_callables():
    """Each class and function that the package exports, and each method and property that we wrote."""
    for module in (hidegl_dask, baselines):
        for export in (getattr(module, name) for name in module.__all__):
            yield export
            for name, member in inspect.getmembers(export) if inspect.isclass(export) else ():
                member = getattr(member, "fget", member)
                if not name.startswith("_") and getattr(member, "__module__", "").startswith("hidegl_dask"):
                    yield member


def test_docstrings_name_every_parameter():
    lacking = {}
    for public in public_callables():
        is_error = inspect.isclass(public) and issubclass(public, Exception)
        parameters = () if is_error else inspect.signature(public).parameters
        words = {"self", *re.findall(r"\w+", inspect.getdoc(public) or "")}
        if missing := [name for name in parameters if name not in words] or not inspect.getdoc(public):
            lacking[public.__qualname__] = missing
    assert lacking == {}


@pytest.mark.parametrize("command", main.commands.values(), ids=lambda command: command.name)
def test_help_explains_every_option_and_argument(command):
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            assert parameter.help, parameter.name
        else:
            assert parameter.human_readable_name in command.help
