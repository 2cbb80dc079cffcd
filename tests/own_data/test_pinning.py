"""What a run does to a user's inputs: duplicates, transparency and crops, and their counts."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import idood
from idood.data.images import CROPPED, FLATTENED, central_square
from idood.data.task import limited, pin
from idood.results.store import RECORDED

IN_TRAIN = "examples that also occur in train were left out"


def texts(**splits):
    """A task whose examples are single letters. Capitals are unlabelled."""
    return idood.Task.from_arrays(
        **{
            name: (list(letters.lower()), None if letters.isupper() else [*map(is_odd, letters)])
            for name, letters in splits.items()
        }
    )


def is_odd(letter):
    return ord(letter) % 2


def letters_of(task):
    return {name: "".join(split.inputs) for name, split in task.splits.items()}


def test_examples_from_training_are_not_scored():
    task = texts(train="abcc", id="daed", ood="cfgb", ood_far="fga", ood_live="AZ")
    pinned, messages = pin(task)
    expected = {"train": "abcc", "id": "ded", "ood": "fg", "ood_far": "fg", "ood_live": "az"}
    assert letters_of(pinned) == expected
    assert pinned.splits["ood"].labels.tolist() == [is_odd("f"), is_odd("g")]
    assert task.scored_rows("ood").tolist() == [False, True, True, False]
    counts = [split.altered.get(IN_TRAIN) for split in limited(pinned, 1, 1).splits.values()]
    assert counts == [None, 1, 2, 1, None]
    assert "2 of the 4 examples of ood are not scored" in messages[1]
    assert letters_of(pin(task, keep_duplicates=True)[0]) == letters_of(task)


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ({"id": "cd", "ood": "efgh", "ood_val": "fg"}, {"ood": "eh"}),
        ({"id": "cdef", "ood": "ef"}, {"id": "cd"}),
        ({"id": "cd", "ood": "ef", "ood_far": "dg"}, {"ood_far": "g"}),
        ({"id": "cd", "ood": "ef", "ood_val": "cd"}, {}),
    ],
)
def test_selection_and_test_splits_share_nothing(given, changed):
    assert letters_of(pin(texts(train="ab", **given))[0]) == {"train": "ab", **given, **changed}


def test_a_split_that_is_all_training_data_is_refused():
    with pytest.raises(idood.IdoodError, match="id has no example left.*occurs in train"):
        pin(texts(train="abc", id="ab", ood="de"))


def numbers(x, y):
    thirds = zip(np.array_split(x, 3), np.array_split(y, 3), strict=True)
    return idood.Task.from_arrays(**dict(zip(("train", "id", "ood"), thirds, strict=True)))


def discrete_tables():
    rng = np.random.default_rng(0)
    age, sex, place = rng.integers(18, 90, 900), rng.integers(0, 2, 900), rng.integers(0, 30, 900)
    noise = rng.integers(0, 2, 900)
    yield age[:, None], age > 50
    yield np.c_[age, sex], (age > 50) ^ sex
    yield np.c_[age, sex, place], noise
    yield np.c_[np.eye(30)[place], np.eye(2)[sex]], place % 2
    yield rng.normal(size=(30, 8))[place], noise  # Facts about the place where each person lives.


@pytest.mark.parametrize(("x", "y"), list(discrete_tables()))
def test_people_who_share_a_row_of_discrete_inputs_are_all_scored(x, y):
    assert {*map(tuple, x[:300])} & {*map(tuple, x[300:])}
    assert [len(split) for split in pin(numbers(x, y))[0].splits.values()] == [300] * 3


@pytest.mark.parametrize("n_originals", [400, 20_000])
@pytest.mark.parametrize("decimals", [0, 6])
def test_rows_that_were_resampled_before_splitting_are_not_scored(n_originals, decimals):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, n_originals, 900)
    x = (10 * rng.normal(size=(n_originals, 8))).round(decimals)
    task = numbers(x[rows], rows % 2)
    in_train = np.isin(rows[300:600], rows[:300])
    assert in_train.any() and not (task.scored_rows("id") & in_train).any()
    assert pin(task)[0].splits["id"].altered[IN_TRAIN] == in_train.sum()


def drawing(mode, ink):
    """Its left half has the colour `ink`, and its right half is transparent over the same grey."""
    if mode in ("RGB", "L", "P", "1"):  # These declare one colour to be transparent.
        hidden = 255 - ink if mode == "1" else abs(ink - 1)
        image = Image.fromarray(np.array([[ink, hidden]] * 2, np.uint8)).convert(mode)
        image.info["transparency"] = image.getpixel((1, 0))
        return image
    image = Image.fromarray(np.array([[[ink, 255], [ink, 0]]] * 2, np.uint8))
    if mode == "PA":
        alpha, image = image.getchannel("A"), image.getchannel("L").convert("P")
        image.putalpha(alpha)
        return image
    return image.convert("RGBA").convert(mode) if mode == "RGBa" else image.convert(mode)


@pytest.mark.parametrize("mode", ["RGBA", "RGBa", "LA", "La", "PA", "P", "RGB", "L", "1"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_transparency_stays_visible(mode, ink):
    expected = [[[ink] * 3, [255 - ink] * 3]] * 2
    assert central_square(drawing(mode, ink), 2).tolist() == expected
    split = [drawing(mode, ink)] * 2, [0, 1]
    task = idood.Task.from_arrays(train=split, id=split, ood=split)
    assert task.splits["id"].inputs[0].tolist() == expected


def test_half_transparent_pixels_are_blended():
    assert central_square(Image.new("RGBA", (1, 1), (255, 0, 0, 51)), 1).tolist() == [
        [[255, 204, 204]]
    ]


def test_a_run_counts_what_it_does_to_a_folder(pictures, tmp_path):
    shutil.copy(pictures / "train/dark/4.png", pictures / "ood/dark/copy.png")
    drawing("P", 0).save(pictures / "train/dark/drawing.png")
    Image.new("RGBA", (30, 20), "red").save(pictures / "id/dark/opaque.png")
    Image.new("RGB", (10, 30), "red").save(pictures / "id/dark/tall.png")
    (pictures / "id/dark/photo.heic").touch()
    with pytest.warns(UserWarning, match="left out: 1, such as id/dark/photo.heic"):
        task = idood.Task.from_folder(pictures, image_size=16)
    pinned, messages = pin(task)
    assert {name: split.altered for name, split in pinned.splits.items()} == {
        "train": {FLATTENED: 1},
        "id": {CROPPED: 1, "files without an image's extension were left out": 1},
        "ood": {IN_TRAIN: 1},
    }
    assert "ood/dark/copy.png, which equals train/dark/4.png" in messages[0]
    with pytest.warns(UserWarning, match="1 of the 13 examples of ood are not scored"):
        idood.run_study(task, out=tmp_path / "run", models="yearbook-cnn", scale="quick", workers=1)
    assert idood.load_metadata(tmp_path / "run")["splits"]["ood"]["size"] == 12


def test_the_audit_states_the_counts(tmp_path):
    folder = shutil.copytree(RECORDED / "diabetes130", tmp_path / "run")
    metadata = idood.load_metadata(folder)
    metadata["splits"]["id"]["altered"] = {IN_TRAIN: 1200, CROPPED: 0}
    metadata["splits"]["ood"]["altered"] = {IN_TRAIN: 1}
    (folder / "metadata.json").write_text(json.dumps(metadata))
    report = idood.audit(folder)
    expected = "Examples that also occur in train were left out: 1,200 in id, 1 in ood."
    assert report.to_dict()["altered"] == [expected]
    assert expected in str(report) and expected in report.to_markdown()


def small_tasks(folder):
    for number, split in enumerate(("train", "id", "ood")):
        for label in (0, 1):
            path = folder / split / f"cafe\u0301{label}" / "image.bmp"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (9, 3), (number, label, 0)).save(path)
    rows = [f"{n}.5,{n % 2 == 0},{n % 3},{('train', 'id', 'ood')[n // 6]}" for n in range(18)]
    (folder / "table.csv").write_text("\n".join(["x,y,site,part", *rows]))
    yield idood.Task.from_folder(folder)
    yield idood.Task.from_table(folder / "table.csv", label="y", split="part", group="site")
    yield texts(train="ab", id="cd", ood="ef", ood_live="AZ")
    yield texts(train="ab", id="cda", ood="ef")


def test_digests_are_those_that_release_02e49e4_stored(tmp_path):
    found = [pin(task, keep_duplicates=True)[0].digest()[:12] for task in small_tasks(tmp_path)]
    assert found == ["aa431d022e9c", "bc40c2a1cf1f", "78ebe9ea93f2", "80e5c5bab918"]
    now = [pin(task)[0].digest()[:12] for task in small_tasks(tmp_path)]
    assert now[:3] == found[:3] and now[3] != found[3]


def test_copies_are_found_in_another_precision_and_bytes_are_text():
    x, y = np.random.default_rng(0).normal(size=(30, 3)), np.array([b"a", b"b"] * 15)
    task = idood.Task.from_arrays(
        train=(x[:10].astype(np.float32), y[:10]), id=(x[10:20], y[:10]), ood=(x[6:], y[6:])
    )
    assert pin(task)[0].splits["ood"].altered[IN_TRAIN] == 4
    assert task.classes == ("a", "b")
