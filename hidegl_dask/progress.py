"""What the user is told of a run: each stage as it starts, and how far a long pass over the rows has come."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])
Show = Callable[[float, str], None]
"""Takes the share done, and the words that go with it."""

_watcher: ContextVar[Callable[[str], None] | None] = ContextVar("watcher", default=None)
_meter: ContextVar["Meter | None"] = ContextVar("meter", default=None)

_QUIET_SECONDS = 5.0
_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BETWEEN_FRAMES = 0.2
_SECONDS_BETWEEN_LINES = 10.0
_SHARE_BETWEEN_LINES = 0.25


@contextmanager
def watch(callback: Callable[[str], None]) -> Iterator[None]:
    """Call `callback` with the name of each stage as it starts, in place of the lines on standard error."""
    token = _watcher.set(callback)
    try:
        yield
    finally:
        _watcher.reset(token)


class Meter:
    """Shows the passes of a stage: as a bar in a terminal or a notebook, and otherwise as a few lines."""

    def __init__(self, is_wanted: Callable[[], bool] = lambda: True) -> None:
        self._is_wanted = is_wanted
        self.begin("")

    def begin(self, stage: str) -> None:
        self._stage, self._passes_shown = stage, 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _meter.set(self)
        try:
            yield
        finally:
            _meter.reset(token)

    @contextmanager
    def one_pass(self) -> Iterator[Callable[[float], None]]:
        start, due = time.perf_counter(), _SECONDS_BEFORE_BAR
        show: Show | None = None

        def report(share: float) -> None:
            nonlocal due, show
            if (spent := time.perf_counter() - start) < due or not 0 < share < 1 or not self._is_wanted():
                return
            if show is None:
                self._passes_shown += 1
                again = f", pass {self._passes_shown}" if self._passes_shown > 1 else ""
                show = stack.enter_context(_display()(self._stage + again))
            due, left = spent + _SECONDS_BETWEEN_FRAMES, timedelta(seconds=round(spent / share - spent))
            show(share, f"{int(100 * share)}%, about {left} left")

        with ExitStack() as stack:
            yield report


@contextmanager
def measuring() -> Iterator[Callable[[float], None] | None]:
    """For one pass: the function to call with the share of it that is done, or None if nobody is looking."""
    if (meter := _meter.get()) is None:
        yield None
    else:
        with meter.one_pass() as report:
            yield report


class Clock:
    """Times the stages of one call. With `verbose="auto"` it starts to print once the call has grown long."""

    def __init__(self, verbose: bool | str = False) -> None:
        self.seconds: dict[str, float] = {}
        self._verbose, self._start = verbose, time.perf_counter()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if (watcher := _watcher.get()) is not None:
            watcher(name)
        self.say(stamped(name, self._start))
        start = time.perf_counter()
        with self.showing_passes(name):
            yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    @contextmanager
    def showing_passes(self, name: str) -> Iterator[None]:
        """Unless whoever called us shows them already."""
        if (meter := _meter.get()) is not None or not self._verbose:
            yield
            return
        meter = Meter(lambda: self.speaking)
        meter.begin(name)
        with meter.in_use():
            yield

    @property
    def speaking(self) -> bool:
        is_long = time.perf_counter() - self._start > _QUIET_SECONDS
        return _watcher.get() is None and (is_long if self._verbose == "auto" else bool(self._verbose))

    def say(self, text: str) -> None:
        if self.speaking:
            _say(text)


def with_progress(name: str) -> Callable[[Method], Method]:
    """For a method of a model that has `verbose`: show its long passes under this name."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def shown(model: Any, *args: Any, **options: Any) -> Any:
            with Clock(model.verbose).showing_passes(name):
                return method(model, *args, **options)

        return cast(Method, shown)

    return decorate


def stamped(stage: str, start: float) -> str:
    return f"[{time.perf_counter() - start:6.1f} s] {stage}"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _display() -> Callable:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _notebook_bar
    return _terminal_bar if sys.stderr is not None and sys.stderr.isatty() else _log_lines


@contextmanager
def _terminal_bar(title: str) -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True)
    options: dict[str, Any] = {"transient": True, "auto_refresh": False, "redirect_stdout": False}
    with Progress(title, BarColumn(), "{task.description}", console=console, **options) as bar:
        row = bar.add_task("", total=1)
        yield lambda share, words: bar.update(row, completed=share, description=words, refresh=True)


@contextmanager
def _notebook_bar(title: str) -> Iterator[Show]:
    """Plain HTML, which needs no widgets."""
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(share: float, words: str) -> None:
        bar = f'{html.escape(title)} <progress value="{share:.3f}"></progress> {words}'
        handle.update({"text/html": bar, "text/plain": f"{title}: {words}"}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _log_lines(title: str) -> Iterator[Show]:
    due, next_share = time.perf_counter() + _SECONDS_BETWEEN_LINES, 0.0

    def show(share: float, words: str) -> None:
        nonlocal due, next_share
        if time.perf_counter() >= due and share >= next_share:
            due, next_share = time.perf_counter() + _SECONDS_BETWEEN_LINES, share + _SHARE_BETWEEN_LINES
            _say(f"           {title}: {words}")

    yield show
