"""The logits and the classifier behind a row of a run's table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch

from idood.data.split import ALL
from idood.data.task import PinnedTask, Task, limited, pin, read_task
from idood.data.wilds_files import Fetch
from idood.errors import InputError
from idood.local_disk import stored_or_local
from idood.results.checksums import read_table
from idood.results.folder import RunFolder
from idood.results.schema import ADJUSTMENTS, FOLDS, FRONT, HELD_OUT
from idood.results.store import load_results, recorded_studies
from idood.studies.catalogue import OWN, look_up
from idood.studies.checks import check_same_files
from idood.studies.designs import Sizes
from idood.studies.kept import KeptModels, read_kept
from idood.studies.loading import load_task, routes_for, stored_form_of_data
from idood.training.classifier import Classifier, Preprocessing
from idood.training.device import pick_device
from idood.training.encoders import Encoder, Standardised, encode
from idood.training.features import read_features
from idood.training.models import build_densenet, model_named, weights_changed
from idood.training.pretrained import Text

Row: TypeAlias = int | pd.Series | pd.DataFrame | Mapping[str, Any]
_KEYS = ("backbone", "method", "seed", "head", "epoch")


def load_logits(
    folder: str | os.PathLike[str], row: Row, split: str = "ood", *, task: Task | None = None
) -> np.ndarray:
    """The logits behind a row of a run's table. They give the row's scores, up to rounding.

    Args:
        folder: The run folder.
        row: A row of its table, or that row's number.
        split: The name of a split, such as "id" or "ood_val".
        task: Needed only if the logits must be computed from the data again, as when the cached
            features are gone, and the task was made in Python from no file.

    Returns:
        An array with axes (example, class), in the split's order and that of the metadata's
        `classes`.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(3, 500, 20))
        >>> splits = {name: (part, part[:, 0] > 0) for name, part in zip(["train", "id", "ood"], x)}
        >>> task = idood.Task.from_arrays(**splits)
        >>> table = idood.run_study(task, out="mine", methods="erm", n_seeds=1, progress=False)
        >>> predictions = idood.load_logits("mine", table.iloc[-1]).argmax(axis=1)
        >>> bool((predictions == splits["ood"][1]).mean() == table["ood_acc"].iloc[-1])
        True
    """
    found = _Checkpoint.of(folder, row)
    splits = found.plan[HELD_OUT][found.held_out] if found.held_out else found.plan["splits"]
    if split not in splits:
        raise InputError(f"There is no split {split!r}. Use {', '.join(splits)}.")
    logits_file = found.kept.logits_file(found.method, found.seed, found.epoch)
    if stored_or_local(logits_file).exists() and split != "train":
        return read_kept(logits_file)[split] + found.linear["offset"]
    if (features := found.cached_features(split)) is not None:
        classifier = found.classifier(Encoder())
    else:
        classifier = found.classifier(found.encoder())
        fold = _task_of(found.plan, task).folds()[found.held_out]
        inputs = classifier.encoder.prepare(fold.splits[split].inputs)
        features = encode(classifier.encoder, inputs, device=pick_device(), label=split)
    with torch.no_grad():
        return classifier.logits_of_features(torch.from_numpy(features)).numpy()


def load_classifier(folder: str | os.PathLike[str], row: Row) -> Classifier:
    """The model behind a row of a run's table, as a torch module on the CPU.

    Every linear head and probe is kept. Of a fine-tuned run, the epochs are kept that the selection
    rules pick: the last, and the best on `id`, on `ood_val` and on `ood`.

    Args:
        folder: The run folder.
        row: A row of its table, or that row's number.

    Returns:
        A module that takes a batch of raw inputs, and gives logits in the order of its `classes`.
        Its `predict` gives labels, of the type that the training labels had. Inputs are a
        table's rows, texts, or images or their paths, which it preprocesses as training did.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(3, 2000, 2))
        >>> signs = np.where(x[..., 0] > 0, "plus", "minus")
        >>> task = idood.Task.from_arrays(**dict(zip(["train", "id", "ood"], zip(x, signs))))
        >>> table = idood.run_study(task, out="mine", methods="erm", n_seeds=1, progress=False)
        >>> idood.load_classifier("mine", table["id_acc"].idxmax()).predict([[-2, 0], [2, 0]])
        ['minus', 'plus']
    """
    found = _Checkpoint.of(folder, row)
    return found.classifier(found.encoder())


@dataclass(frozen=True)
class _Checkpoint:
    """`method` is the one that was trained, whose logits an adjustment only shifts."""

    run: RunFolder
    plan: dict[str, Any]
    kept: KeptModels
    about: dict[str, Any]
    linear: dict[str, np.ndarray]
    method: str
    seed: int
    head: int
    epoch: int
    held_out: str | None

    @classmethod
    def of(cls, folder: str | os.PathLike[str], row: Row) -> "_Checkpoint":
        if folder in recorded_studies():
            raise InputError(
                f"The record of {folder} has only its table. Train it with `idood run {folder}`, "
                "and give that run's folder."
            )
        run = RunFolder(Path(folder).expanduser())
        plan = run.plan()
        backbone, method, seed, head, epoch, held_out = _keys(run, row, plan.get(HELD_OUT, {}))
        if method.partition("-")[0] == FRONT:
            raise InputError(
                "A row of the front is a reference to compare with, and no model to use: it pools "
                "heads that were fitted with OOD labels. Choose a row of another method."
            )
        kept = KeptModels(run.models(backbone, held_out))
        file = kept.linear_file(method, seed, epoch)
        linear = read_kept(file) if stored_or_local(file).exists() else None
        if linear is None or not 0 <= head < len(linear["weight"]):
            raise InputError(
                f"{run.path} keeps no model for {backbone}, {method}, seed {seed}, head {head}, "
                f"epoch {epoch}. If that is a row of its table, it was trained with "
                "--no-keep-models or by an earlier release, or was too large for Drive: run the "
                "study into another folder."
            )
        trained = "erm" if method in ADJUSTMENTS else method
        about = read_kept(kept.about_file)
        return cls(run, plan, kept, about, linear, trained, seed, head, epoch, held_out)

    def cached_features(self, split: str) -> np.ndarray | None:
        key, fingerprint = self.about.get("features"), self.about.get("fingerprint")
        if not key or not self.about.get("pooled"):
            return read_features(key, split, fingerprint) if key else None
        features, folds = read_features(key, ALL, fingerprint), read_table(self.run.path / FOLDS)
        if features is None or folds is None:
            return None
        return features[
            folds["position"][folds[HELD_OUT].eq(self.held_out) & folds["split"].eq(split)]
        ]

    def classifier(self, encoder: Encoder) -> Classifier:
        scaling = self.about.get("scaling")
        return Classifier(
            encoder,
            Standardised(**scaling) if scaling else None,
            self.linear["weight"][self.head],
            self.linear["bias"][self.head] + self.linear["offset"],
            classes=self.about.get("labels", self.plan["classes"]),
            image_size=self.about["image_size"],
            preprocessing=self._preprocessing(),
            input_columns=self.about["input_columns"],
        )

    def _preprocessing(self) -> Preprocessing:
        """Release 02e49e4 did not store it. Its pcam-drift was cropped, and today's is not."""
        if "preprocessing" in self.about or self.plan["basis"] == OWN:
            return Preprocessing(**self.about.get("preprocessing", {}))
        if self.plan["study"] == "pcam-drift":
            return Preprocessing(crop=32)
        return look_up(self.plan["study"], self.plan["scale"])[0].preprocessing

    def encoder(self) -> Encoder:
        about = self.about
        if about["model"] is None:
            return self._with_weights(build_densenet().encoder, self.kept.frozen_encoder_file)
        model = model_named(about.get("model_folder") or about["model"], about["input_kind"])
        stored = about.get("fingerprint")
        if about.get("fine_tuned"):
            return self._with_weights(model.encoder_from({}), self.kept.frozen_encoder_file)
        if "features" in about:  # It was frozen, and only its name is kept.
            check_same_files(model, about, self.plan["data_digest"])
            return replace(model, fingerprint=stored).encoder_from(about["summary"])
        encoder = model.encoder_from(about["summary"])
        if stored and isinstance(encoder, Text) and encoder.checksums()[-1] != stored[-1]:
            raise weights_changed(model.name)  # The run keeps the weights, but not the tokenizer.
        file = self.kept.encoder_file(self.method, self.seed, self.epoch)
        return self._with_weights(encoder, file) if encoder.state_dict() else encoder

    def _with_weights(self, encoder: Encoder, file: Path) -> Encoder:
        if not stored_or_local(file).exists():
            epochs = self.run.kept_epochs(
                self.kept.folder.name, self.method, self.seed, self.held_out
            )
            raise InputError(
                f"{file} was not kept. Of a fine-tuned run, only the epochs that a selection rule "
                f"picks are, which here are {epochs}. Choose one of those."
                if epochs
                else f"{file} is missing. Drive gets no fine-tuned weights, which last only as "
                "long as Colab's own disk. Restore it, or run the study into another folder."
            )
        encoder.load_state_dict(read_kept(file))
        return encoder


def _keys(
    run: RunFolder, row: Any, folds: Mapping[str, Any]
) -> tuple[str, str, int, int, int, str | None]:
    if isinstance(row, int | np.integer):
        table = load_results(run.path, partial=True)
        if not -len(table) <= row < len(table):
            raise InputError(f"There is no row {row}. The table has {len(table):,}.")
        row = table.iloc[int(row)]
    elif isinstance(row, pd.DataFrame) and len(row) == 1:
        row = row.iloc[0]
    elif hasattr(row, "_asdict"):  # From `itertuples`.
        row = row._asdict()
    if not isinstance(row, pd.Series | Mapping) or any(key not in row for key in _KEYS):
        raise InputError(f"Give one row of the table, with its {', '.join(_KEYS)}, or its number.")
    backbone, method, seed, head, epoch = (row[key] for key in _KEYS)
    held_out = str(row.get(HELD_OUT)) if folds else None
    if held_out is not None and held_out not in folds:
        raise InputError(f"Give the row's {HELD_OUT} too, which is one of {list(folds)}.")
    return str(backbone), method, int(seed), int(head), int(epoch), held_out


def _task_of(plan: dict[str, Any], given: Task | None) -> PinnedTask:
    """The data that the run was trained on."""
    if given is None and plan.get("origin"):
        given = read_task(plan["origin"]["path"], **plan["origin"]["options"])
    sizes = Sizes(**{name: plan["settings"][name] for name in ("train_rows", "evaluation_rows")})
    if given is not None:
        pinned, _ = pin(given, keep_duplicates=plan.get("scores_duplicates", True))
        task = limited(pinned, sizes.train_rows, sizes.evaluation_rows)
    elif plan["basis"] != OWN:
        fetch = Fetch(routes_for(None, plan["scale"]), stored_form_of_data(plan))
        task = load_task(look_up(plan["study"], plan["scale"])[0], sizes, fetch, progress=True)
    else:
        raise InputError("These logits must be computed from the data again. Pass it as task=.")
    if task.digest() != plan["data_digest"]:
        raise InputError(
            "These logits must be computed from the data again, and it has changed since the run. "
            "Pass the data as it was as task=."
        )
    return task
