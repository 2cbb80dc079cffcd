"""Benchmarks whose code fixes what ID and OOD are: WILDS, group_DRO, DomainBed and SubpopBench."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from idood.errors import InputError
from idood.reading.cells import to_numbers
from idood.reading.files.tables import read_table
from idood.reading.log import Log, Remarks
from idood.reading.logs.trackers import without_repeated_steps
from idood.reading.names import words
from idood.reading.settings import with_settings

# Waterbirds' groups by (bird, background): land-land, land-water, water-land, water-water.
WATERBIRDS_TRAIN = (3498, 184, 56, 1057)
WATERBIRDS_VAL = (467, 466, 133, 133)
PLAIN_AVERAGE = (
    "Waterbirds balances the backgrounds of its validation and test sets, so their plain average "
    "is not ID accuracy. Weight the groups as in the training set."
)
# Each WILDS dataset's headline metric comes before any other that it logs too: FMoW, iWildCam,
# PovertyMap, Amazon, GlobalWheat, OGB-MolPCBA, and then all the rest.
WILDS_METRICS = (
    *("acc_worst_region", "F1-macro_all", "r_wg", "10th_percentile_acc", "detection_acc_avg_dom"),
    *("ap", "acc_avg", "acc", "r_all"),
)
_SET_ON_RESUMING = {"dir", "path", "folder", "store", "resume", "steps"}
_SCORES = {"id": "id_acc", "ood": "ood_acc", "ood_val": "ood_val_acc"}


def read_wilds(folder: Path) -> list[Log]:
    paths = {split: folder / f"{split}_eval.csv" for split in ("id_val", "id_test", "val", "test")}
    files = {split: path for split, path in paths.items() if path.is_file() and path.stat().st_size}
    if "val" not in files:
        raise InputError(f"{paths['val']} is empty: the run has not finished an epoch.")
    log = _join_splits(folder, files, ["dataset", "dataset_kwargs", "split_scheme"])
    id_split = next((split for split in ("id_val", "id_test") if split in files), None)
    if named := re.search(r"^Dataset: (\S+)", _printed(folder), re.MULTILINE):
        table = log.table.assign(dataset=named[1])
        log = replace(log, table=table, roles={**log.roles, "group": "dataset"})
        is_subpopulation = named[1] in ("waterbirds", "celebA", "civilcomments")
    else:
        groups_by_label = any(re.match(r"val_acc_(.*_)?y:", name) for name in log.table)
        is_subpopulation = groups_by_label and not id_split
    return [_subpopulation_shift(log) if is_subpopulation else _domain_shift(log, id_split)]


def _subpopulation_shift(log: Log) -> Log:
    table, id_column, traps = log.table, "val_acc_avg", {}
    birds = sorted(name for name in table if re.match("val_acc_y:(land|water)bird", name))
    if len(birds) == 4:  # Early releases of WILDS logged only the plain average.
        table = table.assign(val_adj_acc_avg=_weighted_mean(table[birds], WATERBIRDS_TRAIN))
    if "val_adj_acc_avg" in table:
        id_column = "val_adj_acc_avg"
        traps = {("id", f"{split}_acc_avg"): PLAIN_AVERAGE for split in ("val", "test")}
    roles = {**log.roles, "id": id_column, "ood": "test_acc_wg", "ood_val": "val_acc_wg"}
    note = "This is a subpopulation shift: OOD is the worst group's accuracy."
    return replace(log.adding(Remarks([note])), table=table, roles=roles, traps=traps)


def _domain_shift(log: Log, id_split: str | None) -> Log:
    roles, split = dict(log.roles), id_split or "id_val"
    notes = [f"In this WILDS dataset `val` is out of distribution. The ID split is `{split}`."]
    if metric := next((name for name in WILDS_METRICS if f"val_{name}" in log.table), None):
        notes.append(f"The dataset's headline metric is `{metric}`.")
        roles |= {"id": f"{split}_{metric}", "ood": f"test_{metric}", "ood_val": f"val_{metric}"}
    warning = (
        "There is no id_val_eval.csv, and WILDS's `val` is out of distribution here. Train with "
        "--evaluate_all_splits True."
    )
    traps = {("id", name): notes[0] for name in log.table if name.startswith("val_")}
    remarks = Remarks(notes, [] if id_split else [warning])
    return replace(log.adding(remarks), roles=roles, traps=traps)


def read_group_dro(folder: Path) -> list[Log]:
    """Sagawa et al.'s code and its forks, which log each group's accuracy and size."""
    with (folder / "val.csv").open("rb") as stream:
        if b"avg_acc_group:0" not in stream.readline():
            return []
    if not (folder / "test.csv").is_file():
        raise InputError(f"{folder} has a val.csv but no test.csv, so it has no OOD scores.")
    files = {split: folder / f"{split}.csv" for split in ("val", "test")}
    log = _join_splits(folder, files, ["dataset", "target_name", "confounder_names"])
    groups = range(sum(name.startswith("val_avg_acc_group:") for name in log.table))

    def by_group(split: str, metric: str) -> pd.DataFrame:
        return log.table.reindex(columns=[f"{split}_{metric}_group:{group}" for group in groups])

    def worst_accuracy(split: str) -> pd.Series:
        """A group that has no examples is logged with an accuracy of 0, and does not count."""
        has_examples = by_group(split, "processed_data_count").max().to_numpy() > 0
        return by_group(split, "avg_acc").loc[:, has_examples].min(axis=1, skipna=False)

    val_sizes = tuple(by_group("val", "processed_data_count").max())
    sizes, remarks = _training_sizes(_printed(folder), val_sizes)
    table = log.table.assign(
        id_acc=_weighted_mean(by_group("val", "avg_acc"), sizes),
        ood_acc=worst_accuracy("test"),
        ood_val_acc=worst_accuracy("val"),
    )
    averages = ["val_avg_acc", "test_avg_acc"] if val_sizes == WATERBIRDS_VAL else []
    traps = {("id", name): PLAIN_AVERAGE for name in averages}
    meanings = dict.fromkeys(["ood_acc", "ood_val_acc"], "worst-group accuracy")
    log = replace(log.adding(remarks), table=table, traps=traps, meanings=meanings)
    return [replace(log, roles={**log.roles, **_SCORES})]


def _training_sizes(printed: str, val_sizes: tuple[int, ...]) -> tuple[tuple[int, ...], Remarks]:
    """JTT prints its counts after upsampling, so they do not describe the training distribution."""
    counts = printed.partition("Training Data...")[2].partition("Validation Data")[0]
    logged = tuple(map(int, re.findall(r": n = (\d+)", counts)))
    is_waterbirds, warnings = val_sizes == WATERBIRDS_VAL, []
    is_upsampled = re.search(r"(?mi)^Up.?weight: (?!0$|None)", printed) or (
        is_waterbirds and sum(logged) > sum(WATERBIRDS_TRAIN)
    )
    if len(logged) == len(val_sizes) and not is_upsampled:
        sizes, how = logged, "by the training counts in log.txt"
    elif is_waterbirds:
        sizes, how = WATERBIRDS_TRAIN, "as in Waterbirds' training set"
    else:
        sizes, how = val_sizes, "by their own sizes"
        warnings.append(
            "With no training counts from before any upsampling, the validation set is taken to "
            "mix its groups as the training set does. If it was balanced, this is not ID accuracy."
        )
    note = f"ID weights the validation groups {how}. OOD is the worst test group."
    return sizes, Remarks([note], warnings)


def read_domainbed(folder: Path) -> list[Log]:
    """DomainBed, and its forks SWAD and MIRO, score an `in` and an `out` part of each domain.

    SWAD does not log its averaged model in this file.
    """
    path = folder / "results.jsonl"
    log = read_table(path)
    # In the forks, `test_envs` lists those of the whole sweep.
    held_out = "args.real_test_envs" if "args.real_test_envs" in log.table else "args.test_envs"
    if not {held_out, "args.dataset", "step"} <= set(log.table):
        return []
    if not all(isinstance(envs, list) and envs for envs in log.table[held_out]):
        raise InputError(f"A run in {path} holds out no environment, so it has no OOD score.")
    return [_domainbed_run(run, run.table[held_out].iloc[0]) for run in _appended_runs(log)]


def _domainbed_run(log: Log, held_out: list[int]) -> Log:
    # Runs on a dataset with more environments may have been logged to the same file.
    logged = log.table.dropna(axis=1, how="all").filter(regex=r"^env\d+_(in|out)(_acc)?$")
    parts = logged.rename(columns=lambda name: name.removesuffix("_acc"))
    training = {int(name[3:].partition("_")[0]) for name in parts} - set(held_out)

    def mean(environments: Sequence[int], part: str) -> pd.Series:
        names = [f"env{number}_{part}" for number in environments]
        return parts.reindex(columns=names).mean(axis=1, skipna=False)

    table = log.table.assign(
        # The forks log these means themselves, and may hold out more than they test on.
        id_acc=log.table.get("train_out", mean(sorted(training), "out")),
        ood_acc=log.table.get("test_in", mean(held_out, "in")),
        ood_val_acc=log.table.get("test_out", mean(held_out, "out")),
        dataset=log.table["args.dataset"],
        held_out=" and ".join(map(str, held_out)),
    )
    notes = [
        "ID is the mean `out` accuracy of the training environments. OOD is the mean `in` accuracy "
        "of the held-out ones, and their `out` accuracy is OOD validation."
    ]
    if "hparams.swad" in table and table["hparams.swad"].any():
        notes.append("SWAD does not log its averaged model here, so these are single checkpoints.")
    reason = "DomainBed's `in` and `out` are two parts of each environment, not ID and OOD."
    traps = {("id" if "_in" in name else "ood", name): reason for name in logged}
    group = ["dataset", "held_out"]
    roles = {**_SCORES, "step": "step", "group": group}
    log = log.adding(Remarks(notes))
    return replace(log, table=table, roles=roles, traps=traps, test_sets=group)


def read_subpopbench(folder: Path) -> list[Log]:
    log = read_table(folder / "results.json")
    if not {"va_avg_acc", "va_worst_acc", "args.dataset", "step"} <= set(log.table):
        return []
    return list(map(_subpopbench_run, _appended_runs(log)))


def _subpopbench_run(log: Log) -> Log:
    table, traps = log.table, {}
    notes = ["ID is the average validation accuracy, and OOD the worst test group's."]
    id_acc, dataset = table["va_avg_acc"], table["args.dataset"]
    if dataset.iloc[0] == "Waterbirds":
        groups = [f"va.per_group.y={y},a={a}.accuracy" for y in (0, 1) for a in (0, 1)]
        id_acc = _weighted_mean(table.reindex(columns=groups), WATERBIRDS_TRAIN)
        traps = {("id", name): PLAIN_AVERAGE for name in ("va_avg_acc", "te_avg_acc")}
        notes.append("Waterbirds' validation groups are weighted as in its training set.")
    elif dataset.iloc[0] == "NICOpp":
        reason = (
            "NICO++ balances the groups of its validation set, and the logs lack the training "
            "set's mix. A group-balanced accuracy hides any gain from the common groups."
        )
        traps = {("id", name): reason for name in ("id_acc", "va_avg_acc", "te_avg_acc")}
    tests = sorted(table.filter(regex="^(?!va_).*_worst_acc$"))
    roles = {"id": "id_acc", "ood": tests, "ood_val": "va_worst_acc"}
    roles |= {"step": "step", "group": "dataset"}
    table = pd.concat([table, dataset.rename("dataset"), id_acc.rename("id_acc")], axis=1)
    log = log.adding(Remarks(notes))
    return replace(log, table=table, roles=roles, traps=traps, test_sets=["dataset"])


def _appended_runs(log: Log) -> list[Log]:
    """The runs in a file whose every record holds its run's `args` and `hparams`."""
    settings = [name for name in log.table if name.startswith(("args.", "hparams."))]
    # A run may be resumed from another folder, or with more steps.
    telling = [name for name in settings if not set(words(name)) & _SET_ON_RESUMING]
    runs = log.table.groupby([log.table[name].map(str) for name in telling], sort=False)
    logs = [Log(rows, settings=settings, is_complete=True) for _, rows in runs]
    logs[0] = logs[0].adding(log.remarks)
    return [without_repeated_steps(run, "step") for run in logs]


def _join_splits(folder: Path, files: dict[str, Path], test_sets: list[str]) -> Log:
    """A row for each epoch, from a file for each split. Columns are named SPLIT_METRIC."""
    tables, remarks = [], Remarks()
    for split, path in files.items():
        log = read_table(path)
        if "epoch" not in log.table or log.table.columns.has_duplicates:
            raise InputError(f"{path} needs one column named epoch, and no repeated names.")
        numbers = {name: to_numbers(cells).values for name, cells in log.table.items()}
        log = without_repeated_steps(Log(pd.DataFrame(numbers), log.remarks), "epoch")
        remarks += log.remarks
        tables.append(log.table.set_index("epoch").add_prefix(f"{split}_"))
    table = pd.concat(tables, axis=1).copy().reset_index()
    # The printed log begins with lines such as "Weight decay: 0.01".
    start = _printed(folder).strip().partition("\n\n")[0]
    pairs = re.findall(r"^([A-Z][a-z0-9 ]*): (.*)$", start, re.MULTILINE)
    settings = {name.lower().replace(" ", "_"): value.strip() for name, value in pairs}
    log = Log(table, remarks, {"step": "epoch"}, test_sets=test_sets)
    return with_settings(replace(log, is_complete="dataset" in settings), settings)


def _printed(folder: Path) -> str:
    path = folder / "log.txt"
    return path.read_text(errors="replace") if path.is_file() else ""


def _weighted_mean(accuracies: pd.DataFrame, sizes: Sequence[float]) -> pd.Series:
    return accuracies @ (np.array(sizes) / sum(sizes))
