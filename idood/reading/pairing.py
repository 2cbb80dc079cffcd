"""Moving onto one row the scores of a checkpoint that were written on separate rows."""

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading.columns import Columns, count, listing
from idood.reading.design import Design, Kinds
from idood.reading.log import Remarks
from idood.reading.options import spell


def move_onto_one_row(
    design: Design, scores: pd.DataFrame, names: dict[str, str], *, is_long: bool
) -> tuple[np.ndarray, Remarks]:
    """Move in place the scores that are never on the ID score's row, and mark the usable rows."""
    ood = [key for key in names if key not in ("id", "ood_val")]
    has_id, had_ood = scores["id"].notna().to_numpy(), scores[ood].notna().any(axis=1).to_numpy()
    is_lost, remarks = ~has_id, Remarks()
    for key, name in names.items():
        values = scores[key].to_numpy()
        if np.isnan(values[has_id]).all():
            sides = {names["id"]: has_id, name: ~np.isnan(values)}
            partner, on_pairs = _partners(design, sides, is_long)
            scores[key] = np.where(partner >= 0, values[partner], np.nan)
            is_lost[partner[partner >= 0]] = False
            remarks += on_pairs
    neither = "another test set or metric" if is_long else "no ID or OOD score"
    unscored = {neither: is_lost & ~had_ood, "no ID score": is_lost & had_ood}
    unscored |= {f"no {names[key]!r}": has_id & scores[key].isna() for key in ood}
    remarks += Remarks(left_out={why: int(rows.sum()) for why, rows in unscored.items()})
    return has_id & (scores[ood].notna().any(axis=1).to_numpy() | (not ood)), remarks


def _partners(
    design: Design, sides: dict[str, np.ndarray], is_long: bool
) -> tuple[np.ndarray, Remarks]:
    """For each row, the row that holds its second score, or -1. The first score is the ID score.

    Rows are matched on the columns that name a model on both sides. Only a log's repeated steps
    are matched by their order, from the last, and in a long table only if none is missing.
    """
    names, (has_first, has_second), step = list(sides), sides.values(), design.step
    rows = np.flatnonzero(has_first | has_second)
    columns, is_first = design.columns.take(has_first | has_second), has_first[rows]
    keys = _keys(columns, design.kinds, step, is_first)
    places = pd.DataFrame({"model": columns.combined(keys), "row": rows, "step": 0.0})
    warnings = []
    if step:
        places["step"], keys = columns.steps(step), [*keys, step]
        last = places["step"].where(is_first).groupby(places["model"]).transform("max")
        is_only = np.bincount(places["model"], ~is_first)[places["model"]] == 1
        if (is_late := is_only & (places["step"] == last + 1)).any():
            places["step"] -= is_late
            warnings.append(
                f"{names[1]!r} was logged one {step!r} after training, as trainer.test() does, and "
                "is taken to score each run's last checkpoint. If an earlier one was loaded for "
                "it, the pairs are wrong: log the ID score in that test too."
            )
    place = places.groupby(["model", "step"], dropna=False).ngroup().to_numpy()
    counts = np.array([np.bincount(place, side, count(place)) for side in (is_first, ~is_first)])
    is_unclear = (counts.max(axis=0) > 1) & (counts.min(axis=0) > 0)
    if step:
        is_unclear &= is_long & (counts[0] != counts[1])
    if is_unclear.any():
        (example,) = columns.describe(np.flatnonzero(is_unclear[place])[:1], keys)
        found = counts[:, place[is_unclear[place]][0]]
        raise InputError(
            f"{found.max():,.0f} rows give {names[found.argmax()]!r} for "
            f"{', '.join(example) or 'a model that no column names'}, so the rows of one model "
            "cannot be paired. Add a column that tells the models apart, or remove the repeats."
        )
    if counts.max() > 1:
        from_end = pd.Series(place).groupby([place, is_first]).cumcount(ascending=False)
        place = pd.factorize(place + len(place) * from_end.to_numpy())[0]
    at_place, partner = np.full(count(place), -1), np.full(len(has_first), -1)
    is_offered = ~is_first & (is_long | places["step"].notna().to_numpy())
    at_place[place[is_offered]] = rows[is_offered]
    partner[rows[is_first]] = at_place[place[is_first]]
    if (partner < 0).all():
        raise InputError(
            f"No checkpoint has both {names[0]!r} and {names[1]!r}: their rows never agree in "
            f"{listing(keys)}. Name each model alike in both, or give their {spell('step')}."
        )
    note = f"Scores on separate rows were paired by {listing(keys) or 'their order'}."
    return partner, Remarks([note], warnings)


def _keys(columns: Columns, kinds: Kinds, step: str | None, is_first: np.ndarray) -> list[str]:
    """The columns in which the two sides have values in common, and that name a model."""
    keys, spare = [], []
    for name, kind in kinds.items():
        if name == step or kind in ("bookkeeping", "measurement") or columns.n_values(name) < 2:
            continue
        codes, is_filled = columns.codes(name), columns.is_filled(name)
        first, second = (np.bincount(codes, side & is_filled) > 0 for side in (is_first, ~is_first))
        if not first.any() or not second.any():
            continue
        shared = (first & second).sum() / min(first.sum(), second.sum())
        is_label = kind not in (None, "setting", "step") or (kind and not columns.is_numeric(name))
        if kind in ("seed", "run", "model") or (shared and is_label):
            keys.append(name)
        elif shared >= (0.8 if columns.is_numeric(name) else 0.5):
            spare.append(name)
    base = columns.combined([*keys, *filter(None, [step])], is_first.astype(int))
    return columns.needed(keys + columns.needed(sorted(spare, key=columns.n_values), base))
