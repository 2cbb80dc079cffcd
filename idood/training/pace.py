"""Showing progress, and estimating the time left from the steps that have been timed."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


class Stage(NamedTuple):
    """Stages of one `model` and `activity` go at one pace. Jobs that share one give one `owner`."""

    owner: str
    model: str
    activity: str


# How many units each stage has, such as steps or examples.
Work = Mapping[Stage, float]


@dataclass
class Clock:
    """`show` gets a line of text, about once a second."""

    show: Callable[[str], object]
    n_workers: int = 1
    left: dict[Stage, float] = field(default_factory=dict)
    current: list[Stage] = field(default_factory=list)
    timed: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    warming_up: set[tuple[str, str]] = field(default_factory=set)
    shown_at: float = 0.0

    def begin(self, own: Iterable[Stage], all_left: Work) -> None:
        self.left, self.current = dict(all_left), list(own)

    def skip(self, activity: str, units: float) -> None:
        for stage in self.current:
            if stage.activity == activity:
                taken = min(units, self.left[stage])
                self.left[stage] -= taken
                units -= taken

    def advance(self, activity: str, units: float, seconds: float, doing: str) -> None:
        self.skip(activity, units)
        if stage := next((own for own in self.current if own.activity == activity), None):
            kind = stage.model, activity
            # The first step pays for setting up, so it counts only until there is a second.
            before = (0, 0) if kind in self.warming_up else self.timed.get(kind, (0, 0))
            self.warming_up = (self.warming_up - {kind}) | ({kind} - self.timed.keys())
            self.timed[kind] = before[0] + units, before[1] + seconds
        if time.monotonic() - self.shown_at > 1:
            self.shown_at = time.monotonic()
            self.show(f"{doing}, {self.estimate()}")

    def seconds_left(self) -> tuple[float, bool]:
        """For the stages whose kind has been timed, and whether that is all of them."""
        paces = {kind: seconds / units for kind, (units, seconds) in self.timed.items()}
        left = [(units, paces.get(stage[1:])) for stage, units in self.left.items() if units]
        seconds = sum(units * pace for units, pace in left if pace is not None)
        return seconds / self.n_workers, all(pace is not None for _, pace in left)

    def estimate(self) -> str:
        seconds, is_whole = self.seconds_left()
        minutes = seconds / 60
        if minutes < 1:
            return "under a minute left" if is_whole else "time left not known yet"
        amount = f"{minutes:.0f} min" if minutes < 100 else f"{minutes / 60:.1f} h"
        return f"{'about' if is_whole else 'at least'} {amount} left"


_CLOCK: ContextVar[Clock | None] = ContextVar("clock", default=None)


@contextmanager
def timed_by(clock: Clock | None) -> Iterator[None]:
    token = _CLOCK.set(clock)
    try:
        yield
    finally:
        _CLOCK.reset(token)


def counted(
    items: Iterable[Item],
    activity: str,
    label: str,
    *,
    progress: bool,
    total: int,
    units: float = 1,
) -> Iterator[Item]:
    """The `total` `items`, each of so many `units`, with progress on the clock or else on a bar."""
    if (clock := _CLOCK.get()) is None:
        yield from tqdm(items, label, total, disable=not progress, leave=False)
        return
    start = time.perf_counter()
    for done, item in enumerate(items, 1):
        yield item
        now = time.perf_counter()
        clock.advance(activity, units, now - start, f"{label}: {done / total:.0%}")
        start = now


def already_done(activity: str, units: float) -> None:
    if clock := _CLOCK.get():
        clock.skip(activity, units)
