"""Generated traces, each kept only while some run still needs it."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowshift.controller import programs
from flowshift.controller.lab.schema import Traffic

#: The traffic and the seed.
Recipe = tuple[Traffic, int]


class Stock:
    """Any thread may borrow."""

    def __init__(self, folder: Path, uses: Iterable[Recipe]) -> None:
        self._uses = Counter(uses)
        self._paths = {each: folder / f"{n}.pcap" for n, each in enumerate(self._uses)}
        self._locks = {each: threading.Lock() for each in self._uses}
        self._made: set[Recipe] = set()

    @contextmanager
    def borrowed(self, recipe: Recipe) -> Iterator[Path]:
        path = self._paths[recipe]
        with self._locks[recipe]:
            if recipe not in self._made:
                _generate(path, *recipe)
                self._made.add(recipe)
        yield path
        with self._locks[recipe]:
            self._uses[recipe] -= 1
            if not self._uses[recipe]:
                path.unlink()


def _generate(path: Path, traffic: Traffic, seed: int) -> None:
    given = traffic.model_dump(exclude_defaults=True)
    options = {name.replace("_", "-"): value for name, value in given.items()}
    arguments = ["generate", *programs.flags({**options, "seed": seed}), "--", str(path)]
    programs.run(programs.TRACE, arguments)
