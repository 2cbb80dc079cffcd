from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from torchvision.models import densenet121

from idood.bench.route import TinyDenseNet
from idood.data.task import limited
from idood.errors import DataError
from idood.training import backbone, encoders, features, models
from idood.training.backbone import WILDS_RECIPE, FromFile, Pretrained, Trained
from idood.training.models import MODELS

CPU = torch.device("cpu")
RECIPE = replace(WILDS_RECIPE, epochs=1, batch_size=4)


@pytest.fixture
def tiny_net(monkeypatch):
    monkeypatch.setattr(models, "densenet121", lambda num_classes: TinyDenseNet(num_classes, 32))
    return models.densenet121


@pytest.fixture(scope="module")
def densenet():
    return densenet121(num_classes=2)


def test_features_are_cached_and_a_damaged_cache_is_made_again(tiny_task, tiny_net, monkeypatch):
    def fetch():
        return features.cached_features(tiny_task, Trained(RECIPE, 0), device=CPU).arrays["ood"]

    first = fetch()
    assert first.shape == (8, 1024)
    with monkeypatch.context() as patch:
        patch.delattr(backbone, "train")
        np.testing.assert_array_equal(fetch(), first)
    path = features.feature_folder(tiny_task, Trained(RECIPE, 0)) / "features.npz"
    path.write_bytes(path.read_bytes()[:-100])
    np.testing.assert_array_equal(fetch(), first)


def test_other_data_settings_or_backbone_never_share_features(tiny_task, tmp_path):
    first, file = Trained(RECIPE, 0), tmp_path / "model.pth"
    others = [
        Trained(RECIPE, 1),
        Trained(replace(RECIPE, weight_decay=0), 0),
        Pretrained(MODELS["resnet50"]),
    ]
    tasks = [tiny_task, limited(tiny_task, 4, None), replace(tiny_task, source_digest="other")]
    folders = [features.feature_folder(tiny_task, other) for other in others]
    folders += [features.feature_folder(task, first) for task in tasks]
    for content in ("old", "new"):
        file.write_text(content)
        folders.append(features.feature_folder(tiny_task, FromFile(file)))
    assert len(set(folders)) == 8


@pytest.mark.parametrize("prefix", ["model.", "model.module.", None])
def test_checkpoints_load_as_wilds_and_torchvision_save_them(tiny_task, densenet, tmp_path, prefix):
    content = densenet.state_dict()
    if prefix:
        state = {prefix + key: value for key, value in content.items()}
        content = {"algorithm": state, "epoch": 3, "best_val_metric": 0.9}
    torch.save(content, tmp_path / "best_model.pth")
    encoder, _ = FromFile(tmp_path / "best_model.pth").encoder(tiny_task, tmp_path, CPU, False)
    torch.testing.assert_close(encoder.body.features.state_dict(), densenet.features.state_dict())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"algorithm": Fraction(1, 2)}, "only weights are loaded"),
        ({"weight": torch.ones(1)}, "not a DenseNet-121"),
        (torch.ones(1), "not a DenseNet-121"),
    ],
)
def test_other_files_are_refused(tiny_task, tiny_net, tmp_path, content, message):
    torch.save(content, tmp_path / "other.pt")
    with pytest.raises(DataError, match=f"other.pt .*{message}"):
        FromFile(tmp_path / "other.pt").encoder(tiny_task, tmp_path, CPU, False)


def test_each_stored_backbone_is_encoded_once(tiny_task, tiny_net, tmp_path, monkeypatch):
    stored = [FromFile(tmp_path / f"{number}.pth") for number in range(2)]
    for file in stored:
        torch.save(tiny_net(num_classes=2).state_dict(), file.path)
    task = replace(tiny_task, splits={"train": tiny_task.splits["train"]})
    passes, load = [], encoders.load
    monkeypatch.setattr(encoders, "load", lambda *given: passes.append(1) or load(*given))
    fresh = features.cached_features(task, stored[0], device=CPU).arrays["train"]
    cached = features.cached_features(task, stored[0], device=CPU).arrays["train"]
    assert len(passes) == 1 and not features.has_features(task, stored[1])
    np.testing.assert_array_equal(cached, fresh)
