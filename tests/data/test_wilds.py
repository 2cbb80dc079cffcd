"""The WILDS studies end to end, on small files in the true formats, from a local server."""

import hashlib
import io
import itertools
import os
import re
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.models import DenseNet

import idood
from idood.bench import made_up, route
from idood.data import densenet_weights, wilds_files, wilds_images, wilds_mirrors, wilds_tasks
from idood.data.wilds_files import Fetch
from idood.errors import DataError, DownloadError, JobError
from idood.studies.catalogue import STUDIES
from idood.studies.designs import Sizes
from idood.studies.loading import load_task, routes_for
from idood.training import models
from idood.training.pretrained import Text


def picture(path, seed, size=(96, 96), mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (*size, len(mode)), np.uint8)
    Image.fromarray(pixels).save(path)
    return {"bytes": path.read_bytes(), "path": path.name}


def camelyon17(folder):
    """Writes the official layout. Returns the rows of the mirror."""
    rows, mirror = [], []
    for n, (center, split, tumor) in enumerate(itertools.product(range(5), (0, 1), (0, 1))):
        row = {"patient": f"{center:03d}", "node": 1, "x_coord": 32 * n, "y_coord": 64}
        rows.append(
            row := row | {"tumor": tumor, "slide": center, "center": center, "split": split}
        )
        slide = f"patient_{center:03d}_node_1"
        image = picture(
            folder / f"patches/{slide}/patch_{slide}_x_{32 * n}_y_64.png", n, mode="RGBA"
        )
        part = {1: "validation", 2: "test"}.get(center, "validation" if split else "train")
        mirror.append(row | {"image": image, "label": tumor, "patient": center, "split": part})
    pd.DataFrame(rows).to_csv(folder / "metadata.csv")
    return pd.DataFrame(mirror).drop(columns="tumor")


def waterbirds(folder):
    rows, mirror = [], []
    for n, (split, y, place) in enumerate(itertools.product(range(3), (0, 1), (0, 1))):
        name = f"00{y}.Bird/Bird_{n}.jpg"
        rows.append({"img_id": n + 1, "img_filename": name, "y": y, "split": split, "place": place})
        image, part = picture(folder / name, n, (40 + n, 60)), wilds_mirrors.SPLITS[split]
        mirror.append({"image": image, "label": y, "place": place, "split": part})
    pd.DataFrame(rows).to_csv(folder / "metadata.csv", index=False)
    return pd.DataFrame(mirror)


def civilcomments(folder):
    others = "identity_any severe_toxicity obscene threat insult identity_attack sexual_explicit"
    columns, rng = ["toxicity", *wilds_tasks.IDENTITIES, *others.split()], np.random.default_rng(0)
    table = pd.DataFrame(rng.choice([0, 0.4, 0.5, 1], (90, len(columns))), columns=columns)
    table.loc[::7, list(wilds_tasks.IDENTITIES)] = np.nan
    table["comment_text"] = [f'Comment {n}, "quoted"\non two lines' for n in range(90)]
    table["split"] = ["train", "val", "test"] * 30
    folder.mkdir(parents=True)
    table.to_csv(folder / "all_data_with_identities.csv")


BUNDLES = {
    camelyon17: wilds_images._CAMELYON17.bundle,
    waterbirds: wilds_images._WATERBIRDS.bundle,
    civilcomments: wilds_tasks.CIVILCOMMENTS_BUNDLE,
}
pytestmark = pytest.mark.usefixtures("hosts")


def shallow_densenet(num_classes):
    """A DenseNet with one small layer in each block, and the same 1,024 features."""
    network = DenseNet(2, (1, 1, 1, 1), 8, bn_size=1, num_classes=num_classes)
    network.features.append(torch.nn.Conv2d(network.classifier.in_features, 1024, 1))
    network.classifier = torch.nn.Linear(1024, num_classes)
    return network


def official_path(bundle):
    return wilds_files.official_url(bundle).removeprefix(wilds_files.HOST)


@pytest.fixture
def publish(hosts, tmp_path):
    """Writes a dataset under source/, and serves it by the given routes."""

    def serve(make, *routes):
        name = f"{make.__name__}_v1.0"
        mirrored = make(folder := tmp_path / "source" / name)
        if "official" in routes:
            with tarfile.open(tmp_path / "archive", "w:gz") as archive:
                archive.add(folder, ".")
            hosts.files[official_path(BUNDLES[make])] = tmp_path / "archive"
        if "mirror" in routes:
            (tmp_path / "mirror").mkdir()
            for split, rows in mirrored.sample(frac=1, random_state=0).groupby("split"):
                path = tmp_path / f"mirror/{split}-00000-of-00001.parquet"
                rows.drop(columns="split").to_parquet(path, index=False)
            hosts.mirror(name, tmp_path / "mirror")
        return folder

    return serve


def loaded(study, **fetch):
    return load_task(STUDIES[study], Sizes(), Fetch(**fetch), progress=False)


@pytest.fixture
def run(tmp_path):
    def go(study, out="run", **options):
        table = idood.run_study(study, scale="quick", out=tmp_path / out, workers=1, **options)
        return table, idood.load_metadata(tmp_path / out)

    return go


def test_camelyon17_from_official_checkpoints_a_folder_or_its_own(
    hosts, publish, run, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(models, "densenet121", shallow_densenet)
    publish(camelyon17, "official")
    with pytest.raises(DownloadError, match='(?s)500.*--backbones train.*backbones = "train"'):
        run("camelyon17", backbones="official")
    assert "10.7 GB" in capsys.readouterr().err
    assert all(path.endswith("best_model.pth") for path in hosts.asked_for)
    with pytest.warns(UserWarning, match="this run trains its own: 2 backbones"):
        own, metadata = run("camelyon17", "own")
    assert metadata["backbones_digest"] == []
    for seed, bundle in enumerate(densenet_weights.BUNDLES[:2]):
        path = hosts.files[official_path(bundle) + "best_model.pth"] = tmp_path / bundle
        state = {f"model.{k}": v for k, v in shallow_densenet(num_classes=2).state_dict().items()}
        torch.save({"algorithm": state, "epoch": 1, "best_val_metric": 0.5}, path)
        shutil.copy(path, tmp_path / "source" / f"seed{9 + seed}.pth")

    official, metadata = run("camelyon17")
    assert [split["size"] for split in metadata["splits"].values()] == [6, 6, 4, 4]
    assert metadata["title"].startswith("NOT the published WILDS Camelyon17: train has 6 rows")
    assert len(official) == 60
    os.truncate(densenet_weights.official(1)[0], 1000)
    pd.testing.assert_frame_equal(run("camelyon17")[0], official)
    pd.testing.assert_frame_equal(
        run("camelyon17", "mine", backbones=tmp_path / "source")[0], official
    )
    pd.testing.assert_frame_equal(run("camelyon17", "own")[0], own)  # It keeps its own backbones.
    assert not own.equals(official)
    patches = loaded("camelyon17").splits["ood"]
    for out, table in (("mine", official), ("own", own)):
        logits = idood.load_logits(tmp_path / out, table.iloc[-1])
        assert (logits.argmax(axis=1) == patches.labels).mean() == table["ood_acc"].iloc[-1]
        direct = idood.load_classifier(tmp_path / out, table.iloc[-1])(np.asarray(patches.inputs))
        np.testing.assert_allclose(direct.detach(), logits, atol=0.1 * np.abs(logits).max())

    (tmp_path / "source/seed9.pth").write_text("changed")
    with pytest.raises(idood.IdoodError, match="differs from this one in backbones_digest"):
        run("camelyon17", "mine", backbones=tmp_path / "source")
    with pytest.raises(
        JobError, match="(?s)1 of 2 jobs failed.*backbone-0: .*seed9.pth is damaged"
    ):
        run("camelyon17", "half", backbones=tmp_path / "source")


@pytest.mark.parametrize("make", [camelyon17, waterbirds])
def test_every_route_gives_one_task_which_is_that_of_wilds(publish, make, tmp_path, monkeypatch):
    publish(make, "official", "mirror")
    tasks = []
    for way in ("official", "mirror"):
        monkeypatch.setenv("IDOOD_CACHE", str(cache := tmp_path / f"by-{way}"))
        tasks.append(loaded(make.__name__, routes=(way,)))
        assert not [*cache.rglob("*.png"), *cache.rglob("*.jpg")]
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "source"))
    tasks.append(loaded(make.__name__))
    assert len({task.digest() for task in tasks}) == 1

    def examples(split):
        groups = [*split.groups.values()] or [split.labels]
        return sorted(
            zip(
                map(np.ndarray.tobytes, np.asarray(split.inputs)),
                split.labels,
                *groups,
                strict=True,
            )
        )

    dataset = wilds_tasks.open_dataset(make.__name__, False)
    by_wilds = loaded(make.__name__, form="files").splits
    assert by_wilds["ood"].labels.tolist() == dataset.get_subset("test").y_array.tolist()
    for task, name in itertools.product(tasks, by_wilds):
        assert examples(task.splits[name]) == examples(by_wilds[name])


@pytest.mark.filterwarnings("ignore:Training may have")
def test_a_run_begun_on_one_route_is_extended_on_the_other(hosts, publish, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "densenet121", route.TinyDenseNet)
    publish(camelyon17, "official", "mirror")
    options = {"scale": "colab", "n_seeds": 1, "epochs": 1, "workers": 1}
    monkeypatch.chdir(tmp_path)
    first = idood.run_study("camelyon17", n_backbones=1, download_from="official", **options)
    assert all(path.startswith("/rest/") for path in hosts.asked_for)
    shutil.rmtree(tmp_path / "cache")
    hosts.asked_for.clear()
    sizes = []
    options["on_result"] = lambda table: sizes.append(len(table))
    table = idood.run_study("camelyon17", n_backbones=3, download_from="mirror", **options)
    assert not any(path.startswith("/rest/") for path in hosts.asked_for)
    pd.testing.assert_frame_equal(table[:25], first)
    assert sizes == [25, 50, 75] and len(list(tmp_path.glob("cache/features/v1/*"))) == 2


def test_quick_fetches_a_small_part_and_keeps_to_it(hosts, run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(models, "densenet121", route.TinyDenseNet)
    monkeypatch.setattr(wilds_mirrors, "EXCERPT_ROWS", 10)
    made_up.write_shards(
        tmp_path / "mirror", {"train": 1400, "id": 150, "ood": 400, "ood_val": 150}, 10
    )
    hosts.mirror("camelyon17_v1.0", tmp_path / "mirror")
    table, metadata = run("camelyon17", backbones="train")
    assert hosts.bytes_sent < sum(file.stat().st_size for file in tmp_path.glob("mirror/*")) / 8
    assert metadata["title"] == "an excerpt of WILDS Camelyon17"
    assert table[["id_auroc", "ood_auroc", "ood_val_auroc"]].notna().all(axis=None)
    assert re.search(
        "(?s)Download.*Disk.*of decoded images.*Work: 2 backbones", capsys.readouterr().err
    )
    assert len(loaded("camelyon17").splits["train"]) == 1400
    pd.testing.assert_frame_equal(run("camelyon17", backbones="train")[0], table)


def test_a_changed_image_changes_the_digest_and_a_moved_folder_does_not(tmp_path, monkeypatch):
    def digest(folder):
        monkeypatch.setenv("IDOOD_DATA", str(folder))
        return loaded("waterbirds").digest()

    waterbirds(tmp_path / "here/waterbirds_v1.0")
    first, moved = digest(tmp_path / "here"), (tmp_path / "here").rename(tmp_path / "there")
    (moved / "waterbirds_v1.0/000.Bird/._Bird_0.jpg").write_text("left by macOS")
    assert digest(moved) == first
    picture(moved / "waterbirds_v1.0/000.Bird/Bird_0.jpg", 99)
    assert digest(moved) != first
    (moved / "waterbirds_v1.0/000.Bird/Bird_0.jpg").write_text("no picture")
    with pytest.raises(DataError, match="Bird_0.jpg is missing or damaged"):
        digest(moved)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\n<!DOCTYPE html><p>Down", "sent a web page"), (b"\x1f\x8b cut", "not a sound archive")],
)
def test_a_failure_names_each_hosts_cause_and_the_remedy(hosts, content, cause):
    hosts.files[official_path(BUNDLES[waterbirds])] = content
    message = f"(?s)official host failed.*{cause}.*grodino/waterbirds failed.*500.*IDOOD_DATA"
    with pytest.raises(DownloadError, match=message):
        loaded("waterbirds")
    with pytest.raises(DownloadError, match="try --download-from mirror"):
        loaded("waterbirds", routes=("official",))


@pytest.mark.parametrize("scale", ["quick", "colab", "book", "paper"])
def test_the_data_arrives_at_every_scale_while_the_official_host_is_down(publish, scale):
    publish(camelyon17, "mirror")
    assert len(loaded("camelyon17", routes=routes_for(None, scale)).splits["train"]) == 6


def test_the_mirror_follows_a_host_that_is_down_and_its_shards_are_verified(publish, tmp_path):
    publish(waterbirds, "mirror")
    shard = tmp_path / "mirror/train-00000-of-00001.parquet"
    content = shard.read_bytes()
    shard.write_bytes(content[:99] + b"x" + content[100:])
    with pytest.raises(DownloadError, match="(?s)official host failed.*500.*does not match"):
        loaded("waterbirds")
    shard.write_bytes(content)
    assert len(loaded("waterbirds").splits["train"]) == 4


@pytest.mark.parametrize("form", ["whole", "excerpt"])
def test_the_mirror_gets_the_token_and_is_asked_again_when_it_is_busy(
    hosts, publish, monkeypatch, form
):
    class Busy(dict):
        def get(self, path):
            is_first = path.endswith(".parquet") and hosts.asked_for.count(path) == 1
            return None if is_first else super().get(path)

    publish(waterbirds, "mirror")
    hosts.files = Busy(hosts.files)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert len(loaded("waterbirds", routes=("mirror",), form=form).splits["train"]) == 4
    assert hosts.tokens == {"Bearer made-up"}


@pytest.mark.parametrize("name", ["../escaped", "link"])
def test_an_archive_cannot_unpack_outside_its_folder(hosts, tmp_path, name):
    member = tarfile.TarInfo(name)
    if name == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "archive", "w:gz") as archive:
        archive.addfile(member, io.BytesIO())
    hosts.files[official_path(BUNDLES[civilcomments])] = tmp_path / "archive"
    with pytest.raises(DownloadError, match="not a sound archive.*(outside|absolute)"):
        loaded("civilcomments", routes=("official",))
    assert not list(tmp_path.rglob("*escaped"))


def test_waterbirds(publish, run, pretrained):
    pretrained("resnet50")
    folder = publish(waterbirds, "mirror")
    table, _ = run("waterbirds", methods=["erm"], epochs=1, keep_models=False)
    assert set(table["backbone"]) == {"resnet50", "resnet50-probe"}
    assert table["ood_acc"].equals(table.filter(regex="^ood_acc_.*_on_").min(axis=1))
    recipe = transforms.Compose([transforms.Resize((256, 256)), transforms.CenterCrop(224)])
    first = np.asarray(loaded("waterbirds").splits["train"].inputs)[0]
    np.testing.assert_array_equal(first, recipe(Image.open(folder / "000.Bird/Bird_0.jpg")))


def test_the_real_waterbirds_metadata(real_folder, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(real_folder / "masks"))
    task = wilds_images.waterbirds()
    assert task.title == "Waterbirds"
    sizes = {k: [mask.sum() for mask in split.groups.values()] for k, split in task.splits.items()}
    assert (sizes["train"], sizes["ood"]) == ([3498, 184, 56, 1057], [2255, 2255, 642, 642])
    with pytest.raises(DataError, match=r"No such file.*\.jpg"):
        np.asarray(task.splits["id"].inputs)


@pytest.fixture(scope="module")
def real_folder(real_data):
    return real_data("waterbirds-metadata")


def test_civilcomments_from_the_mirror_equals_the_wilds_loader(
    hosts, run, pretrained, tmp_path, monkeypatch
):
    pretrained("bert-tiny")
    civilcomments(tmp_path / "source")
    name, file = "civilcomments_v1.0", "all_data_with_identities.csv"
    content = (tmp_path / "source" / file).read_bytes()
    mirror = wilds_mirrors.MIRRORS[name]
    hosts.files[f"/datasets/{mirror.repository}/resolve/{mirror.revision}/{file}"] = content
    with pytest.raises(DownloadError, match="does not match"):
        wilds_tasks.civilcomments()
    mirror = replace(mirror, sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(wilds_mirrors.MIRRORS, name, mirror)

    splits, dataset = (
        wilds_tasks.civilcomments().splits,
        wilds_tasks.open_dataset("civilcomments", False),
    )
    for ours, theirs in (("train", "train"), ("id", "val"), ("ood", "test")):
        split, subset = splits[ours], dataset.get_subset(theirs)
        assert list(split.inputs) == [text for text, _, _ in subset]
        assert split.labels.tolist() == subset.y_array.tolist()
        for column, identity in enumerate(dataset.metadata_fields[:8]):
            expected = subset.metadata_array[:, column] * subset.y_array
            assert split.groups[f"toxic_{identity}"].tolist() == expected.bool().tolist()
    tokenised, prepare = [], Text.prepare
    monkeypatch.setattr(Text, "prepare", lambda *given: tokenised.append(1) or prepare(*given))
    table, _ = run("civilcomments", methods=["erm", "group-balanced"], epochs=1, keep_models=False)
    assert len(tokenised) == 4  # Once for each split, and not for each of 4 jobs too.
    groups = table.filter(regex="^ood_acc_(non)?toxic_")
    assert groups.shape[1] == 16 and table["ood_acc"].equals(groups.min(axis=1))

    digest = loaded("civilcomments").digest()
    copy = tmp_path / "copy" / name / file
    copy.parent.mkdir(parents=True)
    pd.read_csv(tmp_path / "source" / file).to_csv(copy, index=False, quoting=1)
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "copy"))
    assert loaded("civilcomments").digest() == digest
