"""A kept classifier takes raw inputs, and gives the labels that the run was scored on."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import idood
from idood.data import pcam, wilds_images
from idood.data.images import Images
from idood.studies import catalogue
from idood.training.classifier import Classifier
from idood.training.encoders import Encoder

PROBE = {"scale": "quick", "models": "yearbook-cnn-probe", "methods": "erm", "workers": 1}
SPLITS = ("train", "id", "ood")


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("study", ["pcam-confounded", "waterbirds"])
def test_a_built_in_studys_crop_comes_with_its_classifier(tiny_task, study, tmp_path, monkeypatch):
    """The training images are read by the study's own loader."""
    shape = (96, 96, 3) if study == "pcam-confounded" else (224, 300, 3)
    paths = [tmp_path / f"{number}.png" for number in range(8)]
    for path, pixels in zip(paths, noise(8, *shape), strict=True):
        Image.fromarray(pixels).save(path)
    if study == "pcam-confounded":
        table = pd.DataFrame({"name": [path.name for path in paths], "label": 0})
        images = pcam._patches(tmp_path, table, 48).inputs
    else:
        images = Images(lambda path: wilds_images._read_bird(path.read_bytes()), np.array(paths))
    splits = {name: replace(tiny_task.splits[name], inputs=images) for name in SPLITS}
    task = replace(tiny_task, splits=splits)
    made_up = replace(catalogue.STUDIES[study], load=lambda progress: task, mirrored=None)
    monkeypatch.setitem(catalogue.STUDIES, study, made_up)
    idood.run_study(study, out=tmp_path / "run", **PROBE)

    classifier = idood.load_classifier(tmp_path / "run", -1)
    expected = classifier.logits_of_features(classifier.encoder(torch.tensor(np.asarray(images))))
    for inputs in (paths, noise(8, *shape), np.asarray(images)):
        torch.testing.assert_close(classifier(inputs), expected)


@pytest.fixture
def of_pictures(pictures, tmp_path):
    idood.run_study(idood.Task.from_folder(pictures, image_size=16), out=tmp_path / "run", **PROBE)
    return idood.load_classifier(tmp_path / "run", -1)


def test_one_image_in_any_form_is_one_example(of_pictures, tmp_path):
    pixels, path = noise(30, 40, 3), tmp_path / "image.png"
    Image.fromarray(pixels).save(path)
    expected = of_pictures([path])
    for image in (path, Image.fromarray(pixels), pixels, torch.tensor(pixels), pixels[None]):
        torch.testing.assert_close(of_pictures(image), expected)
    assert len(of_pictures.predict(pixels[..., 0])) == 1
    for wrong in (pixels.transpose(2, 0, 1), pixels / 255):
        with pytest.raises(idood.IdoodError, match=r"uint8 with axes \(height, width, channel\)"):
            of_pictures(wrong)

    clear = np.dstack([0 * pixels, np.zeros((30, 40), np.uint8)])
    white = of_pictures(np.full_like(pixels, 255))
    for image in (clear, Image.fromarray(clear)):
        torch.testing.assert_close(of_pictures(image), white)

    del of_pictures.preprocessing  # Release 02e49e4 pickled its classifiers without it.
    old = torch.load(io.BytesIO(saved(of_pictures)), weights_only=False)
    torch.testing.assert_close(old([path]), expected)


def saved(classifier):
    stream = io.BytesIO()
    torch.save(classifier, stream)
    return stream.getvalue()


def test_a_classifier_of_arrays_refuses_another_size(tmp_path, monkeypatch):
    monkeypatch.setattr("idood.training.device.precision", lambda device: torch.float32)
    splits = {
        name: (part, [0, 1] * 2) for name, part in zip(SPLITS, noise(3, 4, 16, 16), strict=True)
    }
    idood.run_study(idood.Task.from_arrays(**splits), out=tmp_path, **PROBE)
    classifier = idood.load_classifier(tmp_path, -1)
    logits = classifier(splits["ood"][0]).detach()
    np.testing.assert_allclose(logits, idood.load_logits(tmp_path, -1), atol=1e-3)
    with pytest.raises(idood.IdoodError, match="16 × 16 pixels, and this one has 32 × 48"):
        classifier(noise(32, 48, 3))


@pytest.mark.filterwarnings("ignore:Training may have")
@pytest.mark.parametrize("labels", [[3, 10], [False, True], ["03", "10"]])
def test_labels_come_back_in_the_type_given(labels, tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 60, 1))
    splits = {
        name: (part, np.where(part[:, 0] > 0, *labels[::-1]))
        for name, part in zip(SPLITS, x, strict=True)
    }
    options = {"n_seeds": 1, "epochs": 2, "learning_rate": 0.1, "n_heads": 1}
    idood.run_study(idood.Task.from_arrays(**splits), out=tmp_path, workers=1, **options)
    _, heads = idood.train_heads(**splits, **options, batch_size=2, return_heads=True)
    for classifier in (idood.load_classifier(tmp_path, -1), heads[-1]):
        found = classifier.predict([[-5.0], [5.0]])
        assert found == labels and list(map(type, found)) == list(map(type, labels))


def test_a_row_with_nan_gets_no_label():
    weight, bias = np.eye(2, dtype=np.float32), np.zeros(2, np.float32)
    classifier = Classifier(Encoder(), None, weight, bias, classes="ab")
    assert classifier.predict(torch.tensor([[0.0, 1.0]])) == ["b"]
    with pytest.raises(idood.IdoodError, match="NaN"):
        classifier.predict(torch.tensor([[0.0, torch.nan]]))
