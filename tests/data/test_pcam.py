"""The real patches."""

import itertools

import numpy as np
import pytest


@pytest.fixture(scope="module")
def loaded(patches, recorded_task):
    return patches[0], patches[1].set_index("name"), recorded_task("pcam")


def test_duplicates_are_dropped_and_two_stains_found(loaded):
    table = loaded[1]
    assert len(table) == 26_000 - 975
    means = table.groupby("stain")[["green", "blue"]].mean()
    np.testing.assert_allclose(means.loc["pink"], [0.451, 0.300], atol=0.005)
    np.testing.assert_allclose(means.loc["purple"], [0.537, 0.199], atol=0.005)


def test_splits_hold_what_they_say(loaded):
    _, table, task = loaded
    expected = {
        "train": ("pink", {"train"}),
        "id": ("pink", {"train"}),
        "ood": ("purple", {"train"}),
        "ood_val": ("purple", {"valid", "test"}),
    }
    for name, (stain, folders) in expected.items():
        split = task.splits[name]
        rows = table.loc[split.names]
        assert (set(rows["stain"]), set(rows["folder"])) == ({stain}, folders)
        assert split.labels.tolist() == [int(path.split("/")[2]) for path in split.names]
        assert name == "train" or split.labels.mean() == 0.5
        assert np.asarray(split.inputs[np.arange(2)]).shape == (2, 96, 96, 3)


def test_stain_agrees_with_the_label_in_80_percent_of_confounded_training(loaded, recorded_task):
    for name, split in recorded_task("pcam-confounded").splits.items():
        purple = (loaded[1].loc[split.names, "stain"] == "purple").to_numpy()
        assert (split.domains == purple).all()
        assert (split.groups["tumour_pink"] == ((split.labels == 1) & ~purple)).all()
        agreement = (purple == split.labels).mean()
        assert agreement == pytest.approx(0.8 if name == "train" else 0.5, abs=0.001)


def test_drift_bins_are_in_order_of_colour(loaded, recorded_task):
    splits = recorded_task("pcam-drift").splits
    blue = [
        loaded[1].loc[split.names[mask], "blue"]
        for split in (splits["train"], splits["ood"])
        for mask in split.groups.values()
    ]
    assert len(blue) == 10
    assert all(first.min() >= second.max() for first, second in itertools.pairwise(blue))
    assert np.asarray(splits["ood"].inputs[np.arange(2)]).shape == (2, 96, 96, 3)


def test_every_drift_bin_is_half_tumour(recorded_task):
    splits = recorded_task("pcam-drift").splits.values()
    labels, bins = (
        np.concatenate([getattr(split, n) for split in splits]) for n in ("labels", "domains")
    )
    assert (np.bincount(bins, labels) / np.bincount(bins)).tolist() == [0.5] * 10
