"""Every `wilds-NAME` study, on small made-up files in the dataset's true format.

A writer lays out one dataset. It returns a row for each example, in the loader's order, with the
`input`, `label` and `split` (under WILDS's name, or None if unused) that a loader should give.
"""

import csv
import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import idood
from idood.data import wilds_tasks
from idood.errors import DataError, DownloadError
from idood.studies.catalogue import WILDS_STUDIES, look_up

FIVE_SPLITS = ("train", "val", "id_val", "test", "id_test")
THREE_SPLITS = ("train", "val", "test")
PIXEL_LIMIT = Image.MAX_IMAGE_PIXELS


def grid(**columns):
    """Every combination, shuffled so that no order of splits or labels holds by accident."""
    rows = pd.DataFrame(itertools.product(*columns.values()), columns=list(columns))
    return rows.sample(frac=1, random_state=0, ignore_index=True)


def pictures(folder, names, size=(12, 10), mode="RGB"):
    """Writes images of one grey each, all different. Returns the greys."""
    greys = [3 * n for n in range(len(names))]
    for name, grey in zip(names, greys, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, grey).convert(mode).save(folder / name, quality=100)
    return greys


def texts(n):
    return ["NA", "null", "1984", *(f'Très bon, "{k}"\non two lines' for k in range(3, n))]


def reviews(folder, scheme, columns):
    rows = grid(code=range(-1, 5), label=range(5))
    rows["split"], rows["input"] = rows["code"].map(dict(enumerate(FIVE_SPLITS))), texts(len(rows))
    table = pd.DataFrame(columns(rows))
    table.to_csv(folder / "reviews.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    (folder / "splits").mkdir()
    pd.DataFrame({"split": rows["code"] * 1.0}).to_csv(folder / f"splits/{scheme}.csv", index=False)
    return rows


def amazon(folder):
    def columns(rows):
        return {
            "reviewerID": [f"A{n % 7}X" for n in rows.index],
            "asin": [f"{n % 4:010d}" for n in rows.index],
            "overall": rows["label"] + 1.0,
            "reviewTime": "03 9, 2014",
            "unixReviewTime": 1394323200,
            "reviewText": rows["input"],
            "summary": "",
            "verified": rows.index % 2 == 0,
            "category": "Books",
            "reviewYear": 2014,
        }

    return reviews(folder, "user", columns)


def yelp(folder):
    def columns(rows):
        years = np.where(rows["split"].isin(["val", "test"]), 2016, 2012)
        return {
            "review_id": [f"r-{n}" for n in rows.index],
            "user_id": [f"u_{n % 7}" for n in rows.index],
            "business_id": [f"b{n % 4}" for n in rows.index],
            "stars": rows["label"] + 1,
            **dict.fromkeys(["useful", "funny", "cool"], 0),
            "text": rows["input"],
            "date": [f"{year}-05-01 18:30:00" for year in years],
            "year": years,
            "city": np.where(rows.index % 2, "Montréal", ""),
            "state": "QC",
            "categories": "Bars, Food",
        }

    return reviews(folder, "time", columns)


def civilcomments(folder):
    rows = grid(split=THREE_SPLITS, toxicity=(0.4, 0.5), identity=wilds_tasks.IDENTITIES)
    rows["input"], rows["label"] = texts(len(rows)), (rows["toxicity"] == 0.5) * 1
    rows["group"] = np.where(rows["label"], "toxic_", "nontoxic_") + rows["identity"]
    table = rows[["split", "toxicity"]].assign(comment_text=rows["input"])
    for name in wilds_tasks.IDENTITIES:
        table[name] = np.where(rows["identity"] == name, 0.5, np.where(rows.index % 2, 0.4, np.nan))
    table.to_csv(folder / "all_data_with_identities.csv")
    return rows


def camelyon17(folder):
    rows = grid(center=range(5), code=(0, 1), label=(0, 1))
    table = pd.DataFrame({"patient": rows["center"].map("{:03d}".format), "node": 4})
    table = table.assign(x_coord=32 * rows.index, y_coord=64, tumor=rows["label"])
    table = table.assign(slide=rows["center"], center=rows["center"], split=rows["code"])
    table.to_csv(folder / "metadata.csv")
    names = [
        f"patient_{patient}_node_4/patch_patient_{patient}_node_4_x_{x}_y_64.png"
        for patient, x in zip(table["patient"], table["x_coord"], strict=True)
    ]
    within = rows["code"].map({0: "train", 1: "id_val"})
    return rows.assign(
        split=rows["center"].map({1: "val", 2: "test"}).fillna(within),
        input=pictures(folder / "patches", names, (96, 96), "RGBA"),
    ).iloc[np.argsort(names)]


def waterbirds(folder):
    rows = grid(code=range(3), label=(0, 1), place=(0, 1))
    names = [f"00{label}.Bird/Bird_{n}.jpg" for n, label in rows["label"].items()]
    table = pd.DataFrame({"img_id": rows.index + 1, "img_filename": names, "y": rows["label"]})
    table = table.assign(split=rows["code"], place=rows["place"], place_filename="/o/ocean/1.jpg")
    table.to_csv(folder / "metadata.csv", index=False)
    birds = rows["label"].map({0: "landbird", 1: "waterbird"})
    return rows.assign(
        split=np.take(THREE_SPLITS, rows["code"]),
        input=pictures(folder, names),
        group=birds + rows["place"].map({0: "_on_land", 1: "_on_water"}),
    ).iloc[np.argsort([name.partition("/")[2] for name in names])]


def celebA(folder):
    rows = grid(partition=range(3), label=(0, 1), male=(0, 1))
    names = pd.DataFrame({"image_id": [f"{n + 1:06d}.jpg" for n in rows.index]})
    signs = {"Bald": -1, "Blond_Hair": 2 * rows["label"] - 1, "Male": 2 * rows["male"] - 1}
    names.assign(**signs, Young=1).to_csv(folder / "list_attr_celeba.csv", index=False)
    names.join(rows["partition"]).to_csv(folder / "list_eval_partition.csv", index=False)
    return rows.assign(
        split=np.take(THREE_SPLITS, rows["partition"]),
        input=pictures(folder / "img_align_celeba", names["image_id"], (178, 218)),
        group=(rows["male"] + 2 * rows["label"]).map("group_{}".format),
    )


def domainnet(folder):
    classes = {"aircraft_carrier": 0, "The_Mona_Lisa": 310, "zigzag": 344}
    rows = grid(domain=("clipart", "real", "sketch"), part=("train", "test"), category=classes)
    names = [f"{row.domain}/{row.category}/{row.Index:06d}.jpg" for row in rows.itertuples()]
    rows["label"] = rows["category"].map(classes)
    table = pd.DataFrame({"image_path": names, "domain": rows["domain"], "split": rows["part"]})
    table = table.assign(category=rows["category"], y=rows["label"])
    table.to_csv(folder / "metadata.csv", index=False)
    splits = {"sketch": ("train", "id_test"), "real": ("val", "test"), "clipart": (None, None)}
    return rows.assign(
        split=[splits[row.domain][row.part == "test"] for row in rows.itertuples()],
        input=pictures(folder, names, mode="L"),
    )


def fmow(folder):
    """Its timestamps differ in precision, and `seq` rows use up numbers of images."""
    periods = {
        "2002-01-28T07:04:18Z": {"train": "train", "val": "id_val", "test": "id_test"},
        "2012-12-31T23:59:59.999Z": {"train": "train", "val": "id_val", "test": "id_test"},
        "2013-01-01T00:00:00Z": {"val": "val"},
        "2015-12-31T23:59:59.5Z": {"val": "val"},
        "2016-01-01T00:00:00Z": {"test": "test"},
    }
    classes = {"airport": 0, "zoo": 61}
    rows = grid(part=(*THREE_SPLITS, "seq"), timestamp=periods, category=classes)
    table = rows.rename(columns={"part": "split"})
    # One country has no region, and one is not in the list.
    table["country_code"] = np.resize(["FRA", "NAM", "ATA", "KO-"], len(rows))
    table.to_csv(folder / "rgb_metadata.csv", index=False)
    (folder / "country_code_mapping.csv").write_text(
        "name,alpha-2,alpha-3,region\nAntarctica,AQ,ATA,\nFrance,FR,FRA,Europe\n"
        "Namibia,NA,NAM,Africa\n"
    )
    return rows.assign(
        split=[periods[row.timestamp].get(row.part) for row in rows.itertuples()],
        label=rows["category"].map(classes),
        input=pictures(folder / "images", [f"rgb_img_{n}.png" for n in rows.index]),
    )


def iwildcam(folder):
    """Most of its classes occur only in training."""
    rows = grid(split=FIVE_SPLITS, label=range(5)).query("split == 'train' or label < 2")
    names = [f"8a{n:06x}-21bc.jpg" for n in rows.index]
    table = rows[["split"]].assign(location_remapped=np.arange(len(rows)) % 3)
    table = table.assign(sequence_remapped=range(len(rows)), y=rows["label"], filename=names)
    table.assign(datetime="2013-06-05 05:44:19.000").to_csv(folder / "metadata.csv")
    return rows.assign(input=pictures(folder / "train", names))


def rxrx1(folder):
    """The second site of each training well is held out, which `wilds` marks in place."""
    experiments = {"HEPG2-01": "train", "RPE-01": "train", "RPE-08": "val", "HEPG2-09": "test"}
    rows = grid(experiment=experiments, label=range(3), site=(1, 2))
    table = rows[["experiment", "site"]].assign(
        cell_type=rows["experiment"].str.partition("-")[0],
        dataset=rows["experiment"].map(experiments),
        plate=1 + rows["label"] % 2,
        well=rows["label"].map("B0{}".format),
        well_type="treatment",
        sirna=rows["label"].map("s{}".format),
        sirna_id=rows["label"],
    )
    table.to_csv(folder / "metadata.csv", index=False)
    names = [f"{t.experiment}/Plate{t.plate}/{t.well}_s{t.site}.png" for t in table.itertuples()]
    held_out = (table["dataset"] == "train") & (table["site"] == 2)
    return rows.assign(
        split=table["dataset"].mask(held_out, "id_test"), input=pictures(folder / "images", names)
    )


def sqf(folder):
    """`wilds` draws its splits at random, so this returns the table. No two weights are equal."""
    races = ("black", "black hispanic", "white", "white hispanic", "asian")
    kinds = {"suspect.race": races, "suspected.crime": ("cpw", "robbery"), "precinct": (7, 40, 75)}
    table, rng = grid(year=range(2009, 2013), **kinds), np.random.default_rng(0)
    for name in ("found.weapon", "radio.run", "officer.uniform", "stopped.bc.bulge"):
        table[name] = rng.random(len(table)) < 0.5
    for name in ("suspect.height", "suspect.age", "observation.period"):
        table[name] = rng.integers(1, 60, len(table)).astype(float)
    table["suspect.weight"] = 100 + table.index
    table["inside.outside"] = rng.random(len(table)) < 0.5
    table["location.housing"] = rng.choice(["housing", "neither", "transit"], len(table))
    table["additional.time"] = (rng.random(len(table)) < 0.5).astype(object)
    table["borough"] = table["precinct"].map({7: "Manhattan", 40: "Bronx", 75: "Brooklyn"})
    table["train.period"] = table["year"] <= 2010
    table.loc[::17, "suspect.age"] = table.loc[::19, "additional.time"] = np.nan
    table.to_csv(folder / "sqf.csv")
    return table


VERSIONS = {amazon: "2.1", fmow: "1.1", iwildcam: "2.0"}
# The writer, the number of classes, and WILDS's name for the split that gives the ID score.
DOMAIN_SHIFTS = [
    (amazon, 5, "id_val"),
    (camelyon17, 2, "id_val"),
    (domainnet, 345, "id_test"),
    (fmow, 62, "id_val"),
    (iwildcam, 5, "id_val"),
    (rxrx1, 3, "id_test"),
    (yelp, 5, "id_val"),
]
# The writer, and the metric of the ID score.
SUBPOPULATION_SHIFTS = [(celebA, "average"), (civilcomments, "average"), (waterbirds, "weighted")]


@pytest.fixture(autouse=True)
def root(hosts, tmp_path, monkeypatch):
    """IDOOD_DATA. A dataset that is not found there fails the test and is not downloaded."""
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "data"))
    obtain = wilds_tasks.obtain
    monkeypatch.setattr("idood.data.wilds_files.MIRRORS", {})
    monkeypatch.setattr(wilds_tasks, "obtain", lambda name, url, **rest: obtain(name, None, **rest))
    return tmp_path / "data"


def folder_of(root, writer):
    return root / f"{writer.__name__}_v{VERSIONS.get(writer, '1.0')}"


def write(root, writer):
    folder_of(root, writer).mkdir()
    return writer(folder_of(root, writer))


def load(writer):
    return look_up(f"wilds-{writer.__name__}", "quick")[0].load(progress=False)


def assert_holds(task, rows, held_out):
    roles = {"train": "train", "id": held_out, "ood": "test", "ood_val": "val"}
    assert list(task.splits) == list(roles)
    for role, name in roles.items():
        split, expected = task.splits[role], rows[rows["split"] == name]
        assert split.labels.tolist() == expected["label"].tolist()
        inputs = np.asarray(split.inputs)
        if task.input_kind == "images":
            side = 96 if "Camelyon17" in task.title else 224
            assert (inputs.shape[1:], inputs.dtype) == ((side, side, 3), np.uint8)
            inputs = inputs.mean(axis=(1, 2, 3))
        assert inputs.tolist() == expected["input"].tolist()
        groups = expected.get("group", [])
        np.testing.assert_equal(split.groups, {key: np.array(groups == key) for key in set(groups)})


def test_every_wilds_study_has_a_writer():
    writers = [sqf, *(case[0] for case in DOMAIN_SHIFTS + SUBPOPULATION_SHIFTS)]
    assert {f"wilds-{writer.__name__}" for writer in writers} == set(WILDS_STUDIES)


@pytest.mark.parametrize(("writer", "n_classes", "held_out"), DOMAIN_SHIFTS)
def test_a_domain_shift_gives_what_its_files_hold(root, writer, n_classes, held_out):
    rows, task = write(root, writer), load(writer)
    assert_holds(task, rows, held_out)
    assert len(task.classes) == n_classes
    assert {split.metric for split in task.splits.values()} == {"average"}


@pytest.mark.parametrize(("writer", "id_metric"), SUBPOPULATION_SHIFTS)
def test_a_subpopulation_shift_gives_what_its_files_hold(root, writer, id_metric):
    rows, task = write(root, writer), load(writer)
    assert_holds(task, rows, "val")
    assert len(task.classes) == 2
    metrics = [split.metric for split in task.splits.values()]
    assert metrics == ["average", id_metric, "worst", "worst"]


def test_sqf_gives_what_its_file_holds(root):
    table, task = write(root, sqf), load(sqf)
    table = table[(table["suspected.crime"] == "cpw") & (table["suspect.race"] != "asian")].dropna()
    early, late = table[table["year"] <= 2010], table[table["year"] > 2010]
    # The test set keeps the file's order, which gives the scale of the weights, and so every row.
    weights = task.splits["ood"].inputs[:, 3]
    scale = np.polyfit(weights, late["suspect.weight"][:-1], 1)
    stops = {
        role: table.loc[np.polyval(scale, split.inputs[:, 3]).round().astype(int) - 100]
        for role, split in task.splits.items()
    }
    # `wilds` puts the last stop of the test years into its validation set.
    assert list(stops["ood"].index) == list(late.index[:-1])
    assert set(stops["id"].index) - set(early.index) == {late.index[-1]}
    assert len(stops["id"]) == len(early) // 5 + 1
    rest = early.drop(stops["id"].index, errors="ignore")
    assert set(stops["train"].index) <= set(rest.index)
    assert len(stops["train"]) == (rest["suspect.race"] == "black").sum()

    measures = ["suspect.height", "suspect.weight", "suspect.age", "observation.period"]
    centre, spread = stops["train"][measures].mean(), stops["train"][measures].std(ddof=0)
    for role, split in task.splits.items():
        rows = stops[role]
        expected = np.column_stack(
            [
                *(rows["precinct"] == number for number in (40, 75)),
                (rows[measures] - centre) / spread,
                rows["inside.outside"],
                *(rows["location.housing"] == place for place in ("neither", "transit")),
                rows[["radio.run", "officer.uniform", "stopped.bc.bulge", "additional.time"]],
            ]
        )
        assert split.inputs.dtype == np.float32
        np.testing.assert_allclose(split.inputs, expected.astype(float), atol=1e-5)
        assert split.labels.tolist() == rows["found.weapon"].tolist()
        race = rows["suspect.race"].map(lambda name: {"black": 0, "white": 2}.get(name, 1))
        np.testing.assert_equal(
            split.groups, {f"group_{k}": np.array(race == k) for k in set(race)}
        )
    assert [split.metric for split in task.splits.values()] == ["average"] * 2 + ["worst"] * 2


def test_loading_leaves_pandas_and_pillow_as_they_were(root):
    def state():
        return pd.to_datetime, pd.Series.values, pd.DataFrame.values, pd.Series(["text"]).dtype

    before = state()
    write(root, fmow)
    load(fmow)
    assert state() == before
    (folder_of(root, fmow) / "rgb_metadata.csv").unlink()
    with pytest.raises(DataError, match="rgb_metadata.csv"):
        load(fmow)
    assert state() == before
    assert Image.MAX_IMAGE_PIXELS == PIXEL_LIMIT


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe\x00", b'site,well\n1,"cut sho'])
def test_a_missing_or_damaged_table_advises_downloading_again(root, content):
    write(root, rxrx1)
    (table := folder_of(root, rxrx1) / "metadata.csv").unlink()
    if content is not None:
        table.write_bytes(content)
    with pytest.raises(DataError, match="(?s)Cannot read .*rxrx1_v1.0.*download it again"):
        load(rxrx1)


@pytest.mark.parametrize("kind", [AttributeError, KeyError, RuntimeError, TypeError, ValueError])
def test_an_incompatible_loader_does_not_advise_downloading_again(root, monkeypatch, kind):
    def changed(*arguments, **options):
        raise kind("a later pandas")

    write(root, fmow)
    monkeypatch.setattr(pd, "to_datetime", changed)
    with pytest.raises(DataError, match=f"a later pandas.*pandas {pd.__version__}") as caught:
        load(fmow)
    assert "download" not in str(caught.value).replace(str(root), "")


def test_a_table_without_a_column_is_reported(root):
    write(root, rxrx1)
    table = folder_of(root, rxrx1) / "metadata.csv"
    pd.read_csv(table).drop(columns="dataset").to_csv(table)
    with pytest.raises(DataError, match="'dataset'.*whole and unedited"):
        load(rxrx1)


def test_a_dataset_without_an_address_names_the_folder_to_supply():
    with pytest.raises(DownloadError, match="no download address.*yelp_v1.0.*IDOOD_DATA"):
        load(yelp)


@pytest.mark.parametrize(
    ("writer", "model", "metric"),
    [
        (celebA, "resnet50", "worst-group accuracy"),
        (iwildcam, "resnet50", "accuracy"),
        (amazon, "bert-tiny", "accuracy"),
        (sqf, "linear", "worst-group accuracy"),
    ],
)
def test_a_study_runs_end_to_end(root, pretrained, tmp_path, writer, model, metric):
    if model != "linear":
        pretrained(model)
    write(root, writer)
    out = tmp_path / "run"
    table = idood.run_study(f"wilds-{writer.__name__}", scale="quick", out=out, workers=1)
    assert table["method"].value_counts().to_dict() == {"diverse": 24, "erm": 6}
    assert set(table["backbone"]) == {model}
    assert table[["id_acc", "ood_acc"]].stack().between(0, 1).all()
    assert idood.load_metadata(out)["splits"]["ood"]["metric"] == metric
