"""Finding the column that orders a run's checkpoints."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading import names as known
from idood.reading import paths
from idood.reading.columns import count, determines
from idood.reading.design import NAMES, Design
from idood.reading.options import question, spell
from idood.reading.scores import stated


def with_known_step(design: Design) -> Design:
    """Where checkpoints' names hold the step, the rest of each name is added as its run's name."""
    columns, kinds = design.columns, design.kinds
    found = stated("step", columns, design.log, design.options)
    if found is None:
        named = sorted(design.varying("step"), key=lambda name: known.STEPS.index(known.key(name)))
        labels = (name for name in kinds if kinds[name] in (*NAMES, "bookkeeping", None))
        named += [name for name in labels if paths.names_checkpoints(columns, name)]
        found = [name for name in named if name not in [*design.given("run"), *design.log.settings]]
    if not found:
        return design
    step = found[0]
    if np.isnan(columns.steps(step)).all():
        raise InputError(f"The step column {step!r} holds no numbers. Change {spell('step')}.")
    design = replace(design, step=step, kinds=kinds | {step: "step"})
    if columns.is_numeric(step):
        return design
    design.kinds[step + paths.RUN_OF_CHECKPOINT] = "run"
    runs = {step + paths.RUN_OF_CHECKPOINT: paths.without_steps(columns, step)}
    return replace(design, columns=columns.assign(runs))


def unknown_step(design: Design) -> str | None:
    """A column that counts up within runs may be their step, or a setting that parts them."""
    columns = design.columns
    has_named_runs = bool(design.varying("run", "origin")) and not design.varying("seed")
    for name in design.varying(None, "name", "model", "origin"):
        words = known.plain_words(name)
        is_count = bool(words & known.COUNTS) and not words & {"best", "max", "total"}
        is_number = design.kinds[name] is None and columns.is_numeric(name)
        # Names such as "snap_500.pt" end in round numbers, unlike "m3" or "resnet18".
        is_round = all(re.search(r"[05]\D*$", cell) for cell in columns.sample(name))
        if not (is_number or is_round) or words & known.MAYBE_TEST_SET:
            continue
        names = [other for other in design.varying("origin", *NAMES) if other != name]
        settings = [other for other in design.varying(None) if not columns.is_numeric(other)]
        settings = [
            other
            for other in settings + design.varying("setting")
            if design.repeats(other) and not determines(columns.codes(name), columns.codes(other))
        ]
        run, steps = design.number(names + settings), columns.steps(name)
        values = np.unique(steps[~np.isnan(steps)])
        length = count(columns.combined([name], run)) / count(run)
        if length < 1.5 or name in design.given("setting"):
            continue
        is_even, is_enough = is_evenly_spaced(values), design.is_unique([name, *names, *settings])
        if is_count and is_enough and (is_even or has_named_runs):
            return name
        may_be_step = is_even and len(values) >= 5
        if is_number:
            is_even &= length > 2 and (len(values) >= 6 or not (values % 1).any())
            parts_runs = (is_count or has_named_runs) and is_enough and design.repeats(name)
            may_be_step = is_even or parts_runs or (length >= 6 and ascends(run, steps))
        if may_be_step:
            raise question(
                f"Rows that differ in {name!r} may be checkpoints of one run, or separate runs.",
                {
                    "it counts training progress": spell("step", name),
                    "it is a setting of separate runs": spell("setting", name),
                    "its values are different test sets": spell("group", name),
                },
            )
    return None


def is_evenly_spaced(values: np.ndarray) -> bool:
    return len(values) > 2 and np.allclose(np.diff(values), values[1] - values[0], rtol=1e-3)


def ascends(run: np.ndarray, steps: np.ndarray) -> bool:
    return bool((pd.Series(steps).groupby(run).diff().dropna() > 0).mean() > 0.9)
