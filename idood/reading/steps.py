"""Finding the column that orders a run's checkpoints."""

from dataclasses import replace

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading import names as known
from idood.reading import paths
from idood.reading.columns import combine, count, determines
from idood.reading.design import NAMES, Design
from idood.reading.log import Remarks
from idood.reading.options import question, spell
from idood.reading.scores import stated


def with_known_step(design: Design) -> Design:
    columns, kinds = design.columns, design.kinds
    found = stated("step", columns, design.log, design.options)
    if found is None:
        named = sorted(design.varying("step"), key=lambda name: known.STEPS.index(known.key(name)))
        labels = (name for name in kinds if kinds[name] in (*NAMES, "bookkeeping", None))
        named += [name for name in labels if paths.names_checkpoints(columns, name)]
        found = [name for name in named if name not in [*design.given("run"), *design.log.settings]]
    return _with_step(design, found[0]) if found else design


def _with_step(design: Design, step: str) -> Design:
    """Where checkpoints' names hold the step, the rest of each name is added as its run's name."""
    columns = design.columns
    if np.isnan(columns.steps(step)).all():
        raise InputError(f"The step column {step!r} holds no numbers. Change {spell('step')}.")
    design = replace(design, step=step, kinds=design.kinds | {step: "step"})
    if columns.is_numeric(step):
        return design
    design.kinds[step + paths.RUN_OF_CHECKPOINT] = "run"
    runs = {step + paths.RUN_OF_CHECKPOINT: paths.without_steps(columns, step)}
    return replace(design, columns=columns.assign(runs))


def with_steps_of_every_file(design: Design) -> Design:
    """Files that lack the step may have it under another name, which only they use."""
    columns, step, origin = design.columns, design.step, design.log.origin
    if not step or not origin or not columns.is_numeric(step):
        return design
    file, steps = columns.codes(origin), design.steps
    for name in filter(columns.is_numeric, design.varying("step", None)):
        is_filled, values = columns.is_filled(name), columns.steps(name)
        is_elsewhere = not np.isin(file[is_filled], file[~np.isnan(steps)]).any()
        is_count = not np.nansum(values % 1) and design.repeats(name)
        if is_elsewhere and (is_count or ascends(file, values)):
            steps = np.where(is_filled, values, steps)
            note = f"{name!r} is taken for the step of the files that have no {step!r}."
            kinds = {other: kind for other, kind in design.kinds.items() if other != name}
            design = replace(design, columns=columns.assign({step: steps}), kinds=kinds)
            design = replace(design, log=design.log.adding(Remarks([note])))
    return design


def with_unknown_step(design: Design) -> Design:
    """A column whose number tells rows apart may be their step, or a setting of separate runs."""
    columns, kinds = design.columns, design.kinds
    has_named_runs = bool(design.varying("run", "origin")) and not design.varying("seed")
    repeated = list(filter(design.repeats, design.varying("setting", None)))
    labels = [name for name in repeated if kinds[name] or not columns.is_numeric(name)]
    for name in design.varying(None, "name", "model", "origin", "bookkeeping"):
        words = known.plain_words(name)
        is_count = bool(words & known.COUNTS) and not words & {"best", "max", "total"}
        is_unknown = is_count or kinds[name] in (None, "bookkeeping")
        if name in design.given("setting") or not _is_numbered(design, name, is_unknown):
            continue
        names = [other for other in design.varying("origin", *NAMES) if other != name]
        if design.is_unique([other for other in names + labels if other != name]):
            continue
        codes, steps = columns.codes(name), columns.steps(name)
        settings = [other for other in labels if not determines(codes, columns.codes(other))]
        run = design.number(names + settings)
        is_enough = design.is_unique([name, *names, *settings])
        if is_text := not columns.is_numeric(name):
            run = combine(run, pd.factorize(paths.without_steps(columns, name))[0])
        length = count(combine(run, codes)) / count(run)
        if length < 1.5 or (kinds[name] == "bookkeeping" and not is_enough):
            continue
        values = np.unique(steps[~np.isnan(steps)])
        is_even = is_evenly_spaced(values)
        if is_count and is_enough and (is_even or has_named_runs):
            return _with_step(design, name)
        # Other scores tell rows apart too, but they neither climb nor recur in every run.
        is_grid = design.repeats(name) and design.is_unique([name, *names, *repeated])
        is_ordered = is_even or is_grid or ascends(run, steps) or (is_text and is_enough)
        is_long = length > 3 or (is_even and length > 2 and not is_text and not (values % 1).any())
        if (is_ordered and is_long) or (is_grid and is_enough and (is_count or has_named_runs)):
            raise question(
                f"Rows that differ in {name!r} may be checkpoints of one run, or separate runs.",
                {
                    "it counts training progress": spell("step", name),
                    "it is a setting of separate runs": spell("setting", name),
                    "its values are different test sets": spell("group", name),
                },
            )
    return design


def _is_numbered(design: Design, name: str, is_unknown: bool) -> bool:
    """Whether its cells hold a number that is not known to count rows, runs or test sets."""
    columns, words = design.columns, known.plain_words(name)
    is_index = words & {"unnamed", "index", "column"} and not design.repeats(name)
    if is_index or words & known.MAYBE_TEST_SET:
        return False
    if columns.is_numeric(name) and is_unknown:
        return True
    cells = columns.sample(name)
    found = [number for number in map(known.LAST_NUMBER.search, cells) if number]
    counters = [n for n in found if not known.ends_in_a_setting(n.string[: n.start()])]
    # Among names of models, "snap_500.pt" ends in a round number, unlike "m3" or "resnet18".
    is_round = all(number[2] in ("k", "K") or number[1][-1] in "05" for number in found)
    return len(counters) > len(cells) / 2 and (is_unknown or is_round)


def is_evenly_spaced(values: np.ndarray) -> bool:
    return len(values) > 2 and np.allclose(np.diff(values), values[1] - values[0], rtol=1e-3)


def ascends(run: np.ndarray, steps: np.ndarray) -> bool:
    return bool((pd.Series(steps).groupby(run).diff().dropna() > 0).mean() > 0.9)
