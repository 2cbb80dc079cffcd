"""The study `pacs`, on made-up images in the layout of the real ones."""

import hashlib
import itertools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import idood
from idood.data import pacs
from idood.errors import DataError

DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]


def test_the_study_verifies_its_images_and_holds_out_each_domain(tmp_path, monkeypatch):
    root, rng, listing = tmp_path / "data" / "pacs", np.random.default_rng(0), ""
    for domain, label, number in itertools.product(DOMAINS, ["dog", "horse"], range(3)):
        path = root / (name := f"PACS/{domain}/{label}/{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(path)
        listing += f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {name}\n"
    digest = hashlib.sha256(listing.encode()).hexdigest()
    monkeypatch.setattr(pacs, "ARCHIVE", replace(pacs.ARCHIVE, n_images=24, digest=digest))
    monkeypatch.setenv("IDOOD_DATA", str(root.parent))

    options = {"models": "yearbook-cnn-probe", "methods": "front", "n_heads": 2, "workers": 1}
    table = idood.run_study("pacs", scale="quick", out=tmp_path / "run", **options)
    assert list(table["held_out"].unique()) == [*DOMAINS, "photo from sketch"]
    assert set(table["method"]) == {"erm", "diverse", "front"}
    metadata = idood.load_metadata(tmp_path / "run")
    assert metadata["held_out"]["photo from sketch"]["train"]["meaning"] == "four fifths of sketch"
    assert metadata["title"] == "PACS" and str(tmp_path) not in str(metadata)

    path.write_bytes(b"")
    with pytest.raises(DataError, match="An image in .* is damaged"):
        pacs.load(progress=False)


def test_the_record_has_every_image_and_model():
    table, metadata = idood.load_results("pacs"), idood.load_metadata("pacs")
    for domain, size in zip(DOMAINS, [2048, 2344, 1670, 3929], strict=True):
        sizes = {name: split["size"] for name, split in metadata["held_out"][domain].items()}
        assert sum(sizes.values()) == 9991 and sizes["ood"] + sizes["ood_val"] == size
    counts = table.groupby(["held_out", "method"]).size().unstack()
    assert counts[["erm", "diverse", "front"]].to_numpy().tolist() == [[50, 1200, 12]] * 5
    right = table["ood_acc"] * table["n_ood"]
    np.testing.assert_allclose(right, right.round())
