"""Refusing methods and models that cannot work on a task, before anything is trained."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from idood.data.split import Split
from idood.data.task import PinnedTask, Task
from idood.errors import IdoodError, InputError
from idood.local_disk import stored_or_local
from idood.results.folder import RunFolder
from idood.results.schema import LABEL_SHIFT_ORACLE
from idood.studies.designs import MethodDesign
from idood.studies.kept import KeptModels, read_kept
from idood.training.backbone import Pretrained
from idood.training.device import pick_device
from idood.training.encoders import Encoder, encode
from idood.training.features import cache_key
from idood.training.methods import METHODS
from idood.training.models import MODELS, Model, fingerprint, model_named, weights_changed
from idood.training.pretrained import Text


def has_groups(split: Split) -> bool:
    return split.domains is not None and len(np.unique(split.domains)) > 1


def check_methods(design: MethodDesign, task: Task) -> None:
    train = task.splits["train"]
    for method in design.methods:
        if method in METHODS and METHODS[method].needs_domains and not has_groups(train):
            raise InputError(
                f"{method} needs at least two groups in the training set. Name them with --group, "
                "or leave the method out."
            )
        if method == LABEL_SHIFT_ORACLE and not task.splits["ood"].is_labelled:
            raise InputError(f"{method} reads the labels of ood, which has none. Leave it out.")


def check_models(
    design: MethodDesign, task: PinnedTask, folder: RunFolder, known: Mapping[str, list[float]]
) -> dict[str, list[float]]:
    """Try each model that is not ours on one example, and return their fingerprints.

    One that the run has used already must have the weights that gave its `known` fingerprint.
    """
    fingerprints = dict(known)
    for arm in design.arms:
        model = replace(
            model_named(arm.encoder, task.input_kind), fingerprint=known.get(arm.encoder)
        )
        about_file = stored_or_local(KeptModels(folder.models(arm.name)).about_file)
        if about_file.exists():
            check_same_files(model, read_kept(about_file), task.digest())
        if arm.encoder not in MODELS:
            fingerprints.setdefault(arm.encoder, fingerprint(_tried_encoder(model, task)))
    return fingerprints


def check_same_files(model: Model, about: dict[str, Any], data_digest: str) -> None:
    """Release 02e49e4 kept no fingerprint, but the key of its features covers a local model."""
    is_frozen = "features" in about and not about.get("fine_tuned")
    if is_frozen and not about.get("fingerprint") and model.name not in MODELS:  # noqa: SIM102
        if cache_key(data_digest, Pretrained(model)) != about["features"]:
            raise weights_changed(model.name)


def count_cut_texts(design: MethodDesign, task: Task) -> dict[str, dict[str, int]]:
    """By split, how many texts are longer than each model takes, in the form of `Split.altered`."""
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for name in dict.fromkeys(arm.encoder for arm in design.arms):
        encoder = model_named(name, "text").encoder_from({})
        assert isinstance(encoder, Text)
        phrase = f"texts were cut at {encoder.max_tokens} tokens"
        for split, examples in task.splits.items():
            if count := encoder.count_cut(examples.inputs):
                counts[split][phrase] = max(count, counts[split].get(phrase, 0))
    return counts


def _tried_encoder(model: Model, task: Task) -> Encoder:
    example = task.splits["train"].inputs[np.arange(1)]
    try:
        encoder, cpu = model.encoder_for(example), pick_device("cpu")
        encode(encoder, encoder.prepare(example), device=cpu, label=model.name, progress=False)
    except IdoodError:
        raise
    except Exception as error:  # Whatever another library's model raises.
        raise InputError(
            f"The model {model.name} cannot encode these {task.input_kind} ({error}). Choose "
            "another."
        ) from error
    return encoder
