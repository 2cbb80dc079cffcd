"""Reading a user's dataset, and refusing one that could not be trained."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import idood
from idood.data.task import pin

COLUMNS = {"label": "ward", "split": "part", "group": "site"}
SAVERS = {
    "csv": lambda table: table.to_csv(index=False).encode(),
    "semicolons": lambda table: table.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"),
    "with its index": lambda table: table.to_csv().encode(),
    "row names from R": lambda table: table.to_csv(index_label=False).encode(),
    "utf-16": lambda table: table.to_csv(index=False, sep="\t").encode("utf-16"),
    "title": lambda table: (
        b"My data, final\r\n\r\n" + table.to_csv(index=False).encode() + b",,,\n"
    ),
    "json lines": lambda table: table.to_json(orient="records", lines=True).encode(),
    "parquet": lambda table: table.to_parquet(),
}
TEXTS = ['He said "no", twice', "two\nlines; and\ta tab", "NA", "mean", "1,5", "café | bar"]


@pytest.mark.parametrize("form", [*SAVERS, "xlsx"])
@pytest.mark.parametrize("kind", ["numbers", "mixed", "text"])
def test_a_file_gives_what_its_dataframe_gives(patients, tmp_path, form, kind):
    table = patients.round(5).assign(ward=patients["ward"].map({"a": 10, "b": 9, "c": 2}))
    if kind == "mixed":
        table["income"] = table["income"].mask(table.index % 7 == 0)
        table["diet"] = np.resize(["None", "crème, fraîche", None, "1"], len(table))
    if kind == "text":
        notes = [f"Note {number}: {text}" for number in range(200) for text in TEXTS]
        table = table[["ward", "site", "part"]].assign(note=[*TEXTS, *notes][: len(table)])
    if form == "xlsx":
        table.to_excel(tmp_path / "data", index=False, engine="openpyxl")
    else:
        (tmp_path / "data").write_bytes(SAVERS[form](table))
    found = idood.Task.from_table(tmp_path / "data", label="Ward", split="part", group="site")
    assert (found.classes, found.input_kind) == (("2", "9", "10"), kind.replace("mixed", "numbers"))
    for name, split in idood.Task.from_table(table, **COLUMNS).splits.items():
        assert found.splits[name].labels.tolist() == split.labels.tolist()
        assert pd.DataFrame(found.splits[name].inputs).equals(pd.DataFrame(split.inputs))
        np.testing.assert_equal(found.splits[name].groups, split.groups)


def changed(column, row, value):
    return lambda t: t.assign(**{column: t[column].astype(object).mask(t.index == row, value)})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(patient_id=t.index // 3), {}, "'patient_id' looks like an identifier"),
        (lambda t: t.assign(n=t.index[::-1]), {}, "'n' looks like an identifier"),
        (lambda t: t.assign(code=t.index.map("P-{}".format)), {}, "'code' looks like an ident"),
        (lambda t: t.assign(mrn=t.index * 7919 % 10**6), {}, "'mrn' looks like an identifier"),
        (lambda t: t.assign(n=t.index.where(t.index != 5)), {}, "'n' looks like an identifier"),
        (lambda t: t.assign(note=t.index.map("Bed {}".format)), {}, "numbers in .*text in 'note'"),
        (lambda t: t.assign(is_a=t["ward"] == "a"), {}, "'is_a' follows the label"),
        (lambda t: t.assign(bed=t["ward"] + t["site"]), {}, "'bed' follows the label"),
        (lambda t: t.assign(old=t["ward"].mask(t.index < 9, "a")), {}, "'old' follows the label"),
        (lambda t: t[["ward", "site", "part"]].assign(y=t["ward"]), {}, "'y', which copies"),
        (changed("ward", 6, "n/a"), {}, "labels hold NaN or nothing, first in row 7"),
        (lambda t: t.assign(ward=np.resize(["1", "1.0", "a"], len(t))), {}, "a decimal point"),
        (lambda t: t, {"input": ["ratio", "ward"]}, "'ward' is the label"),
        (lambda t: t, {"input": "ration"}, "Did you mean 'ratio'"),
        (changed("income", 6, np.inf), {}, "'income' is not a number in 1 rows, first in row 7"),
        (changed("income", 6, "many"), {}, "first in row 7: 'many'"),
        (lambda t: t.assign(income=t["income"].map("{:,.0f}".format)), {}, "thousands or decimals"),
        (changed("ward", 6, None), {}, "labels hold NaN or nothing, first in row 7"),
        (changed("part", 6, None), {}, "Row 7 has no 'part'"),
        (changed("part", 6, "test"), {}, "'test' is none of train, id.*--map-split"),
        (lambda t: t[t["part"] != "id"], {}, "The split id is missing or empty"),
        (lambda t: t, {"split_names": {"tset": "ood"}}, "no split 'tset'"),
        (lambda t: t, {"split_names": {"ood_far": "ood_worst"}}, "named like one of the scores"),
        (lambda t: t[(t["part"] != "train") | (t["ward"] != "b")], {}, r"from train: \['b'\]"),
        (lambda t: t.assign(site=t["site"].mask(t.index < 9, "North")), {}, "only in case"),
        (lambda t: t.assign(ward=t["ward"].mask(t["part"] == "id")), {}, "id has no labels"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(patients, change, options, message):
    with pytest.raises(idood.IdoodError, match=message):
        idood.Task.from_table(change(patients), **COLUMNS, **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [('"Yes" he said,a,id', "Line 3 .*quote"), ("one, two,a,id", "Row 2 .*4 cells")],
)
def test_text_is_never_split_or_merged_silently(tmp_path, row, message):
    (tmp_path / "data.csv").write_text(f"text,label,split\nfine,a,train\n{row}\nfine,b,ood\n")
    with pytest.raises(idood.IdoodError, match=message):
        idood.Task.from_table(tmp_path / "data.csv", label="label", split="split")


@pytest.mark.parametrize("separator", [",", ", ", "\t"])
@pytest.mark.parametrize("columns", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
@pytest.mark.parametrize(("first", "last"), [(0, 1), (2, 9), (5, 8)])
def test_rows_between_stray_quotes_are_not_lost(tmp_path, separator, columns, first, last):
    splits = ["train"] * 4 + ["id"] * 2 + ["ood_val"] * 2 + ["ood"] * 4
    rows = [[f"text {n}", "ab"[n % 2], split] for n, split in enumerate(splits)]
    rows[first][0], rows[last][0] = '"Well now', 'a height of 6"'
    lines = [separator.join(row[n] for n in columns) for row in [["text", "y", "part"], *rows]]
    (tmp_path / "data.csv").write_text("\n".join(lines))
    with pytest.raises(idood.IdoodError, match=f"stray quote .* joins {last - first + 1} rows"):
        idood.Task.from_table(tmp_path / "data.csv", label="y", split="part")


def from_file(folder, labels, groups=None):
    """A task in which every split has these labels, and these groups."""
    rows = [
        f"{size}.{n}5,{label},{group},{split}"
        for size, split in enumerate(("train", "id", "ood"))
        for n, (label, group) in enumerate(zip(labels, groups or "x" * len(labels), strict=True))
    ]
    (folder / "data.csv").write_text("\n".join(["heat index,ward,site,part", *rows]), "utf-8")
    return idood.Task.from_table(folder / "data.csv", **COLUMNS)


def from_labels(labels):
    split = np.arange(len(labels))[:, None], labels
    return idood.Task.from_arrays(train=split, id=split, ood=split)


def test_codes_that_look_like_numbers_or_missing_values_stay_apart(tmp_path):
    task = from_file(tmp_path, ["250.0", "250.00", "401.9"], ["NA", "1.1", "1.10"])
    assert list(task.splits["ood"].groups) == ["250.0_NA", "250.00_1.1", "401.9_1.10"]


CAFE, CAFE_DECOMPOSED = "caf\u00e9", "cafe\u0301"


@pytest.mark.parametrize(
    ("labels", "as_given", "numbers"),
    [
        ([10, 2, 10.0], (2, 10), [1, 0, 1]),
        ([True, False, True], (False, True), [1, 0, 1]),
        ([True, 0, 1], (0, 1), [1, 0, 1]),
        (["None", "mild", "None"], ("None", "mild"), [0, 1, 0]),
        ([CAFE, "tea", CAFE_DECOMPOSED], (CAFE, "tea"), [0, 1, 0]),
        ([CAFE_DECOMPOSED, "tea"], (CAFE_DECOMPOSED, "tea"), [0, 1]),
    ],
)
def test_a_class_is_one_however_it_is_written(tmp_path, labels, as_given, numbers):
    for task in (from_file(tmp_path, labels), from_labels(labels)):
        assert json.dumps(task.labels_as_given) == json.dumps(as_given)
        assert task.classes == tuple(str(int(y) if y in (0, 1) else y) for y in as_given)
        assert task.splits["ood"].labels.tolist() == numbers


@pytest.mark.parametrize("missing", ["null", "Null", "n/a", "NAN", "NA", "?"])
def test_a_missing_label_is_no_class(tmp_path, missing):
    with pytest.raises(idood.IdoodError, match="nothing, first in row 3"):
        from_file(tmp_path, ["a", "b", missing])
    if missing not in ("NA", "?"):
        with pytest.raises(idood.IdoodError, match="nothing, first in row 2"):
            from_labels(["a", "b", missing])


@pytest.mark.parametrize("groups", [["b_c", "c"], ["b", "c"]])
def test_groups_never_share_a_name_with_each_other_or_a_class(tmp_path, groups):
    masks = from_file(tmp_path, ["a", "a_b"], groups).splits["ood"].groups
    np.testing.assert_equal(masks, {f"a&{groups[0]}": [True, False], "a_b&c": [False, True]})


@pytest.mark.parametrize("names", [["Acute", "Burns", "Cardiac"], [0.5, 7, 3]])
def test_a_copy_of_the_label_is_an_input_only_if_it_is_named(patients, names):
    patients["ward_name"] = patients["ward"].map(dict(zip("abc", names, strict=True)))
    patients["ward"] = patients["ward"].mask(patients["part"] == "ood_far", "")
    task = idood.Task.from_table(patients, **COLUMNS)
    assert task.input_columns == ("ratio", "income", "time")
    assert task.splits["train"].altered == {
        "columns that copy the label were left out ('ward_name')": 1
    }
    patients["ward_name"] = patients["ward_name"].factorize()[0]
    named = idood.Task.from_table(patients, **COLUMNS, input=["ratio", "ward_name"])
    assert named.input_columns == ("ratio", "ward_name")


def test_categories_are_joined_to_text_only_if_they_are_named(patients):
    table = patients[["ward", "site", "part"]].assign(note=patients.index.map("Bed {}".format))
    with pytest.raises(idood.IdoodError, match="categories in 'site'; text in 'note'"):
        idood.Task.from_table(table, label="ward", split="part")
    task = idood.Task.from_table(table, label="ward", split="part", input=["site", "note"])
    assert re.fullmatch(r"(north|south) Bed \d+", task.splits["id"].inputs[0])


def test_splits_are_renamed_joined_and_left_out(patients):
    names = {"ood_val": "ood", "OOD far": ""}
    task = idood.Task.from_table(patients, **COLUMNS, split_names=names)
    assert {name: len(split) for name, split in task.splits.items()} == {
        "train": 600,
        "id": 90,
        "ood": 180,
    }


def test_a_table_of_paths_gives_what_the_folder_gives(pictures):
    (pictures / "train/dark/.DS_Store").touch()
    (pictures / "train/.ipynb_checkpoints").mkdir()
    files = sorted(path.relative_to(pictures) for path in pictures.glob("*/*/[!.]*"))
    rows = [(str(file).replace("/", "\\"), *file.parts[:2]) for file in files]
    pd.DataFrame(rows, columns=["image_id", "s", "y"]).to_csv(pictures / "list.csv", index=False)
    listed = idood.Task.from_table(pictures / "list.csv", label="y", split="s", image_size=8)
    for name, split in idood.Task.from_folder(pictures, image_size=8).splits.items():
        assert np.asarray(split.inputs).shape == (12, 8, 8, 3)
        np.testing.assert_array_equal(split.inputs, listed.splits[name].inputs)
        assert split.labels.tolist() == listed.splits[name].labels.tolist() == [0] * 6 + [1] * 6


def test_a_photo_is_turned_upright(pictures):
    image, exif = Image.new("RGB", (8, 8)), Image.Exif()
    image.paste("white", (0, 0, 8, 4))
    exif[0x0112] = 3  # Upside down.
    image.save(pictures / "ood/dark/0.png", exif=exif)
    inputs = idood.Task.from_folder(pictures, image_size=8).splits["ood"].inputs
    assert inputs.read("ood/dark/0.png")[[0, -1], 0, 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda p: (p / "ood/light/5.png").write_text("x"), "the image .*ood/light/5.png"),
        (lambda p: Image.new("I;16", (9, 9), 999).save(p / "id/dark/x.png"), "x.png: .*8 bits"),
        (lambda p: (p / "ood_new").mkdir(), "The split ood_new is empty"),
        (lambda p: (p / "id/dark").rename(p / "id/dusk"), r"id has classes .*\['dusk'\]"),
        (lambda p: (p / "id/dark/4.png").rename(p / "id/4.png"), "id/4.png is in no class"),
    ],
)
def test_a_faulty_folder_is_refused_before_any_training(pictures, tmp_path, harm, message):
    harm(pictures)
    with pytest.raises(idood.IdoodError, match=message):
        idood.run_study(pictures, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_any_change_of_inputs_changes_the_digest(pictures):
    def digest(task):
        return pin(task)[0].digest()

    x = np.arange(12.0).reshape(6, 2)
    arrays = idood.Task.from_arrays(train=(x[:2], [0, 1]), id=(x[2:4], [0, 1]), ood=(x[4:], [0, 1]))
    folder = idood.Task.from_folder(pictures)
    digests = [
        digest(arrays),
        digest(folder),
        digest(idood.Task.from_folder(pictures, image_size=9)),
    ]
    assert digest(idood.Task.from_folder(shutil.copytree(pictures, f"{pictures}2"))) == digests[1]
    x[5, 1] += 1e-9
    shutil.copy(pictures / "id/dark/6.png", pictures / "id/dark/4.png")
    assert len({*digests, digest(arrays), digest(folder)}) == 5
