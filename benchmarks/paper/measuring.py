"""Accuracy and time of one model on one data set, saved draw by draw so that a run resumes."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import perf_counter

from sklearn.base import clone

from benchmarks.paper import datasets
from benchmarks.workloads import accuracy, hide, three_moon

REPORTED_DRAWS = range(10)


@dataclass(frozen=True)
class Bench:
    data: Path | None
    out: Path

    def load(self, name):
        return datasets.load(name, self.data, self.out)

    def percents(self, name, model, counts, draws=REPORTED_DRAWS):
        """For each count of labels, the percent correct in each draw. One graph serves them all."""
        X, y = self.load(name)
        fitted = cache(lambda: clone(model).fit(X))

        def percent(count, trial):
            rows = datasets.draw(y, count, trial)
            return accuracy(fitted().relabel(hide(y, rows)).transduction_, y, rows)

        return [[self._once(name, model, percent, count, trial) for trial in draws] for count in counts]

    def seconds(self, name, model, count):
        """One whole fit, with this many labels."""
        X, y = self.load(name)

        def seconds(count):
            # Imports and compiled kernels load here, off the clock.
            clone(model).fit(three_moon(per_class=30)[0], {0: 0, 89: 1})
            labels, start = hide(y, datasets.draw(y, count, 0)), perf_counter()
            accuracy(clone(model).fit(X, labels).transduction_, y, [])
            return perf_counter() - start

        return self._once(name, model, seconds, count)

    def _once(self, name, model, measure, *arguments):
        """`measure(*arguments)`, unless an earlier run saved it."""
        settings = repr((type(model).__name__, sorted(model.get_params().items())))
        path = self.out / f"{name}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}.json"
        record = json.loads(path.read_text()) if path.exists() else {"model": repr(model)}
        if (key := f"{measure.__name__}{list(arguments)}") not in record:
            record[key] = measure(*arguments)
            path.with_suffix(".part").write_text(json.dumps(record))
            path.with_suffix(".part").replace(path)
        return record[key]
