"""A task, which is a dataset with its splits, and the digest that identifies its data."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from idood.data.duplicates import fingerprints, to_score
from idood.data.images import FLATTENED, ImageFiles
from idood.data.own.arrays import read_arrays
from idood.data.own.domains import EACH
from idood.data.own.examples import Origin
from idood.data.own.folder import read_folder
from idood.data.own.table import read_table
from idood.data.split import ALL, InputKind, Split
from idood.errors import DataError, InputError


@dataclass(frozen=True)
class Published:
    """The size of a dataset of images, as it is known before it is downloaded."""

    rows: dict[str, int]
    side: int


@dataclass(frozen=True)
class Task:
    """A classification problem, split into data to train on and data to score on.

    Make one with `from_folder`, `from_table` or `from_arrays`, and give it to `run_study`. Its
    splits are `train`, `id` and `ood`, and optionally `ood_val` and further sets named `ood_NAME`.
    Any OOD split may be unlabelled. `classes` are sorted, and `title` names the study.

    A task that holds out domains has the single split `all`, and `fold` gives the usual ones.

    Example:
        >>> task = idood.Task.from_arrays(
        ...     train=(["good", "bad"], ["yes", "no"]),
        ...     id=(["fine", "poor"], ["yes", "no"]),
        ...     ood=(["gut", "schlecht"], None),
        ... )
        >>> task
        own-data: text; 2 classes (no, yes); train 2, id 2, ood 2 (unlabelled)
    """

    title: str
    classes: tuple[str, ...]
    splits: Mapping[str, Split]
    input_kind: InputKind
    # The names of the table's columns that the inputs came from, in their order.
    input_columns: tuple[str, ...] = field(default=(), kw_only=True)
    origin: Origin | None = field(default=None, kw_only=True)
    # Each class as the user's labels give it, which is what a classifier should predict.
    labels_as_given: tuple[int | bool | str, ...] = field(default=(), kw_only=True)
    # The splits for each domain that is held out.
    held_out: Mapping[str, Mapping[str, Split]] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if not self.labels_as_given:
            object.__setattr__(self, "labels_as_given", tuple(self.classes))
        for name, split in self.splits.items():
            if not len(split):
                raise DataError(
                    f"The {name} split of {self.title} ({split.description}) is empty. Supply "
                    "the whole dataset."
                )

    @staticmethod
    def from_folder(
        path: str | os.PathLike[str],
        *,
        hold_out: str | Sequence[str] | None = None,
        split_names: Mapping[str, str] | None = None,
        image_size: int = 224,
        title: str | None = None,
    ) -> "Task":
        """A task from image files, laid out as `path/SPLIT/CLASS/…`.

        Args:
            path: The folder. An unlabelled split has its images directly in `SPLIT/`.
            hold_out: For a folder of `DOMAIN/CLASS/…`, the domains to test on, in turn. Each is a
                name, "each" for all, or "TARGET from SOURCE" to train on one domain alone.
            split_names: Maps your names of splits to ours, as in `{"test": "ood"}`. A split that is
                mapped to "" is left out.
            image_size: Each image's central square is scaled to this many pixels a side.
            title: The study's name; by default the folder's.

        Returns:
            The task. Its examples are in order of class, and then of path.

        Example:
            >>> from pathlib import Path
            >>> from PIL import Image
            >>> for split in ("train", "val", "test"):
            ...     for colour in ("red", "blue"):
            ...         Path("pictures", split, colour).mkdir(parents=True)
            ...         Image.new("RGB", (8, 8), colour).save(f"pictures/{split}/{colour}/0.png")
            >>> idood.Task.from_folder("pictures", split_names={"val": "id", "test": "ood"})
            pictures: images; 2 classes (blue, red); train 2, id 2, ood 2
        """
        domains = _domains_to_hold_out(hold_out, split_names)
        return Task(**read_folder(path, dict(split_names or {}), domains, image_size, title))

    @staticmethod
    def from_table(
        table: pd.DataFrame | str | os.PathLike[str],
        *,
        label: str,
        split: str | None = None,
        domain: str | None = None,
        hold_out: str | Sequence[str] | None = None,
        group: str | None = None,
        input: str | Sequence[str] | None = None,
        split_names: Mapping[str, str] | None = None,
        image_size: int = 224,
        title: str | None = None,
    ) -> "Task":
        """A task from a table with a row per example.

        Args:
            table: A DataFrame, or a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file.
            label: The column of classes. It is empty throughout an unlabelled split.
            split: The column that names each row's split.
            domain: In the place of `split`, the column that names each row's domain. It is never an
                input, and is the default `group`.
            hold_out: As in `from_folder`. With a `domain`, the default is "each".
            group: A column of groups, such as the site. Each class × group is scored by itself.
            input: Columns of numbers and categories, whose cells may be missing; columns of text;
                or one column of paths to images, which start from the file's folder. By default,
                all the other columns are used, except for any copy of the label or the domain.
            split_names: As in `from_folder`.
            image_size: As in `from_folder`.
            title: The study's name; by default the file's.

        Returns:
            The task. Its examples are in the order of the rows.

        Example:
            >>> import pandas as pd
            >>> table = pd.DataFrame(
            ...     {
            ...         "dose": [0.1, 0.9, 0.2, 0.8, 0.4, 1.3],
            ...         "ill": ["no", "yes"] * 3,
            ...         "part": ["train", "train", "id", "id", "ood", "ood"],
            ...     }
            ... )
            >>> idood.Task.from_table(table, label="ill", split="part")
            own-data: numbers from dose; 2 classes (no, yes); train 2, id 2, ood 2
        """
        inputs = list(input) if input is not None and pd.api.types.is_list_like(input) else input
        roles = {"label": label, "split": split, "group": group, "input": inputs}
        if (split is None) == (domain is None) or (domain is None and hold_out is not None):
            raise InputError(
                "Give either the column of splits, as --split, or the column of domains, as "
                "--domain. Only the second takes --hold-out."
            )
        if domain is not None:
            domains = _domains_to_hold_out(EACH if hold_out is None else hold_out, split_names)
            roles |= {"domain": domain, "hold_out": domains}
        return Task(**read_table(table, roles, dict(split_names or {}), image_size, title))

    @staticmethod
    def from_arrays(*, title: str = "own-data", **splits: Sequence[Any]) -> "Task":
        """A task from data in memory.

        Args:
            title: The study's name.
            splits: For each split, `(inputs, labels)` or `(inputs, labels, groups)`. Inputs are a
                row of numbers per example, a list of texts, or images as `uint8` with axes (image,
                height, width, channel). The labels of an unlabelled split are None.

        Returns:
            The task.

        Example:
            >>> import numpy as np
            >>> x = np.random.default_rng(0).normal(size=(4, 50, 3))
            >>> names = ["train", "id", "ood", "ood_far"]
            >>> idood.Task.from_arrays(**{n: (part, part[:, 0] > 0) for n, part in zip(names, x)})
            own-data: numbers; 2 classes (0, 1); train 50, id 50, ood 50, ood_far 50
        """
        given = {name: split for name, split in splits.items() if split is not None}
        return Task(**read_arrays(given, title))

    def fold(self, held_out: str) -> Self:
        """The task with the splits `train`, `id`, `ood` and `ood_val` for one held-out domain."""
        if held_out not in self.held_out:
            raise InputError(f"{self.title} holds out {list(self.held_out)}, not {held_out!r}.")
        return replace(self, splits=self.held_out[held_out], held_out={}, origin=None)

    def folds(self) -> dict[str | None, Self]:
        """The fold of each held-out domain. A task that has none is its own fold, under None."""
        return {name: self.fold(name) for name in self.held_out} or {None: self}

    def rows_of(self, split: Split) -> np.ndarray:
        """The positions in the split `all` of the examples of a fold's `split`."""
        return pd.Index(self.splits[ALL].names).get_indexer(split.names)

    @property
    def trainable(self) -> Split:
        """The examples that some model may train on."""
        return self.splits[ALL if ALL in self.splits else "train"]

    def scored_rows(self, split: str) -> np.ndarray:
        """A mask of the split's examples that a run scores, which `load_logits` gives a row each.

        It is false for duplicates of training examples, and of those of a related split.
        """
        if self.held_out:
            raise InputError(f"Choose a held-out domain, as in fold(NAME).scored_rows({split!r}).")
        return pd.Index(self.splits[split].names).isin(pin(self)[0].splits[split].names)

    def __repr__(self) -> str:
        def some(names: Sequence[str]) -> str:
            return ", ".join([*names[:30], "…"] if len(names) > 30 else names)

        inputs = f" from {some(self.input_columns)}" if self.input_columns else ""
        if columns := _category_columns(next(iter(self.splits.values()))):
            inputs += f", with categories in {some([self.input_columns[n] for n in columns])}"
        sizes = [
            f"{name} {len(split):,}" + ("" if split.is_labelled else " (unlabelled)")
            for name, split in self.splits.items()
        ]
        classes = f"{len(self.classes)} classes ({some(self.classes)})"
        held_out = f"; holding out {some([*self.held_out])}" if self.held_out else ""
        return f"{self.title}: {self.input_kind}{inputs}; {classes}; {', '.join(sizes)}{held_out}"


def _domains_to_hold_out(hold_out: Any, split_names: Mapping[str, str] | None) -> list[str]:
    if hold_out is None:
        return []
    names = list(map(str, hold_out if pd.api.types.is_list_like(hold_out) else [hold_out]))
    if split_names or not names:
        raise InputError("--hold-out takes one or more domains, and excludes --map-split.")
    return names


@dataclass(frozen=True, repr=False)
class PinnedTask(Task):
    """A task whose inputs follow from `source_digest` and the names of its examples.

    Features are cached under its digest. A loader takes `source_digest` from the checksums of the
    files that it has verified, `pin` from the inputs themselves, and `decoded` from packed images.
    A dataset that comes in several forms names its `form`, as in `Fetch`.
    """

    source_digest: str
    form: str | None = field(default=None, kw_only=True)

    def digest(self) -> str:
        """A SHA-256 that changes with the source, or with anything about a split's rows."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        assert self.source_digest, "Packed images are known only once they are decoded."
        state = hashlib.sha256(self.source_digest.encode())
        for name, split in sorted(self.splits.items()):
            state.update("\n".join([name, *split.names]).encode(errors="surrogatepass"))
            state.update(split.labels.astype("<i8").tobytes())
            if split.domains is not None:
                state.update(split.metric.encode() + split.domains.astype("<i8").tobytes())
            for group, mask in split.groups.items():
                state.update(group.encode() + mask.tobytes())
        for name in self.held_out:
            state.update(f"{name}\n{self.fold(name).digest()}".encode(errors="surrogatepass"))
        return state.hexdigest()

    def pooled(self) -> "PinnedTask":
        """The examples without their folds, so that what is cached of them serves every fold."""
        return replace(self, held_out={})

    def flagged(self, fault: str) -> "PinnedTask":
        """Warn that this is not the published dataset, and say so in the title of every figure."""
        print(f"Warning: this is not the published {self.title}: {fault}.", file=sys.stderr)
        return replace(self, title=f"NOT the published {self.title}: {fault}")

    def checked(self, published_sizes: Mapping[str, int]) -> "PinnedTask":
        """This task, flagged unless its splits have the published sizes."""
        faults = [
            f"{name} has {len(self.splits[name]):,} rows and not {size:,}"
            for name, size in published_sizes.items()
            if len(self.splits[name]) != size
        ]
        return self.flagged("; ".join(faults)) if faults else self


def read_task(path: str | os.PathLike[str], **options: Any) -> Task:
    """Call `Task.from_folder` or `Task.from_table`, with the options that are not None."""
    options = {name: value for name, value in options.items() if value is not None}
    if Path(path).expanduser().is_dir():
        if given := sorted(options.keys() & {"label", "split", "domain", "group", "input"}):
            raise InputError(f"{path} is a folder of images, not a table. Leave out --{given[0]}.")
        return Task.from_folder(path, **options)
    if "label" not in options or not options.keys() & {"split", "domain"}:
        raise InputError(
            f"Name the columns of {path} with --label and --split, or --label and --domain. In "
            "Python, use idood.Task.from_table."
        )
    return Task.from_table(path, **options)


def pin(
    task: Task, progress: bool = False, *, keep_duplicates: bool = False
) -> tuple[PinnedTask, list[str]]:
    """A user's task as a run sees it, and a message about each set of duplicates that it lost.

    Its digest covers every input as it is now. Release 02e49e4 scored duplicates, so the digest in
    one of its run folders may need `keep_duplicates`.
    """
    hashes = {name: fingerprints(split.inputs, progress) for name, split in task.splits.items()}
    state = hashlib.sha256(repr((task.input_kind, task.input_columns, task.classes)).encode())
    for name in sorted(hashes):
        state.update(b"".join(hashes[name]))
    folds: dict[Any, dict[str, Split]] = {}
    messages: list[str] = []
    for domain, fold in task.folds().items() if task.held_out or not keep_duplicates else ():
        own = {
            key: hashes.get(key) or [hashes[ALL][row] for row in task.rows_of(split)]
            for key, split in fold.splits.items()
        }
        scored = to_score(fold.splits, own, task.input_kind, domain, progress)
        folds[domain] = _with_unseen_counted(scored.splits, task.input_columns)
        messages += scored.messages
    splits = folds.pop(None, dict(task.splits))  # Without held-out domains, it is its own fold.
    for name, split in splits.items():
        if isinstance(split.inputs, ImageFiles):
            counts = split.inputs.count_altered(progress)
            splits[name] = replace(split, altered={**split.altered, **counts})
    if any(FLATTENED in split.altered for split in splits.values()):
        state.update(b"flattened")  # Features that were cached without a background are not reused.
    given = {item.name: getattr(task, item.name) for item in fields(Task)}
    given |= {"splits": splits, "held_out": folds}
    return PinnedTask(**given, source_digest=state.hexdigest()), messages


def _category_columns(split: Split) -> list[int]:
    cells = split.inputs
    if not isinstance(cells, np.ndarray) or cells.ndim != 2:
        return []
    return [column for column, cell in enumerate(cells[0]) if isinstance(cell, str)]


def _with_unseen_counted(splits: Mapping[str, Split], names: Sequence[str]) -> dict[str, Split]:
    """A site that spells its categories differently would otherwise pass for a shifted one."""
    train, counted = splits["train"], {}
    for name, split in splits.items():
        altered = dict(split.altered)
        for column in _category_columns(train):
            cells, known = (np.asarray(part.inputs)[:, column] for part in (split, train))
            if count := int((~pd.Series(cells).isin([*known, ""])).sum()):
                altered[f"values of {names[column]} that train lacks were ignored"] = count
        counted[name] = replace(split, altered=altered)
    return counted


def limited(task: PinnedTask, train_rows: int | None, evaluation_rows: int | None) -> PinnedTask:
    """A smaller task, whose splits are samples of this one's. `None` keeps every row."""
    rng = np.random.default_rng(0)

    def sample(splits: Mapping[str, Split]) -> dict[str, Split]:
        return {
            name: split.sample(train_rows if name == "train" else evaluation_rows, rng)
            for name, split in splits.items()
        }

    if not task.held_out or not (train_rows or evaluation_rows):
        return replace(task, splits=sample(task.splits))
    held_out = {name: sample(splits) for name, splits in task.held_out.items()}
    rows = [task.rows_of(split) for splits in held_out.values() for split in splits.values()]
    used = task.splits[ALL].take(np.unique(np.concatenate(rows)))
    return replace(task, splits={ALL: used}, held_out=held_out)
