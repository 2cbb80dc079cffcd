from dataclasses import replace

import numpy as np
import pytest
import torch

from idood.data.images import Images
from idood.data.task import Task
from idood.errors import DivergenceError, InputError
from idood.training import device, fit, saved_state
from idood.training.methods import METHODS
from idood.training.models import MODELS, build

CPU = torch.device("cpu")
RECIPE = fit.Recipe(epochs=2, batch_size=4, learning_rate=1e-3)


def trained(model, split, checkpoint, method="erm", **changes):
    network = build(MODELS[model], split.inputs, n_classes=2, seed=1)
    task = Task("Made up", ("a", "b"), {"train": split, "id": split}, "images")
    rows, _ = fit.run_network(
        network,
        task,
        dict.fromkeys(task.splits, network.encoder.prepare(split.inputs)),
        replace(RECIPE, **changes),
        method=method,
        seed=1,
        checkpoint=checkpoint,
        device=CPU,
    )
    return torch.cat([value.flatten().float() for value in network.state_dict().values()]), rows


@pytest.mark.parametrize(
    ("model", "method", "optimiser"),
    [("yearbook-cnn", "erm", "SGD"), ("bert-tiny", "mixup", "AdamW")],
)
def test_resumed_training_equals_uninterrupted_training(
    pretrained, tiny_task, tmp_path, model, method, optimiser
):
    pretrained(model)
    split = tiny_task.splits["train"]
    if model == "bert-tiny":  # It has dropout.
        split = replace(split, inputs=split.names)

    def train(name, epochs):
        return trained(model, split, tmp_path / name, method, epochs=epochs, optimiser=optimiser)

    halfway, _ = train("resumed.pt", 1)
    (tmp_path / "whole.pt").write_bytes((tmp_path / "resumed.pt").read_bytes()[:1000])
    whole, rows = train("whole.pt", 2)  # From a checkpoint cut short, so from the start.
    resumed, resumed_rows = train("resumed.pt", 2)
    assert torch.equal(resumed, whole) and not torch.equal(halfway, whole)
    assert resumed_rows.equals(rows) and rows["epoch"].tolist() == [1, 2]


def test_one_cycle_with_augmentation_resumes_where_it_stopped(tiny_task, tmp_path, monkeypatch):
    split, write, rates = tiny_task.splits["train"], saved_state.write, []
    options = {"epochs": 4, "one_cycle": True, "augment": True}

    def write_then_stop(path, content):
        write(path, content)
        rates.append(content["optimiser"]["param_groups"][0]["lr"])
        if len(rates) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(saved_state, "write", write_then_stop)
    with pytest.raises(KeyboardInterrupt):
        trained("yearbook-cnn", split, tmp_path / "resumed", **options)
    resumed, whole = (
        trained("yearbook-cnn", split, tmp_path / name, **options)[0] for name in ("resumed", "new")
    )
    assert torch.equal(resumed, whole)
    assert rates[0] > 0.9 * RECIPE.learning_rate > 10 * rates[3]
    plain, _ = trained("yearbook-cnn", split, tmp_path / "plain", **options | {"augment": False})
    assert not torch.equal(plain, whole)


def test_augmentation_gives_the_eight_symmetries_of_a_square():
    image = np.arange(18).reshape(3, 3, 2)
    expected = {
        np.rot90(side, turns).tobytes() for side in (image, image[::-1]) for turns in range(4)
    }
    torch.manual_seed(0)
    found = fit.flipped_and_turned(torch.tensor(image).expand(200, -1, -1, -1))
    assert {image.numpy().tobytes() for image in found} == expected


def test_the_loop_equals_a_plain_one(task_of, tmp_path):
    rng = np.random.default_rng(0)
    split = task_of((rng.normal(size=(10, 3)), rng.integers(0, 2, 10))).splits["train"]
    x = torch.tensor((split.inputs - split.inputs.mean(0)) / split.inputs.std(0)).float()
    layer = build(MODELS["linear"], split.inputs, n_classes=2, seed=1).classifier
    optimiser = torch.optim.AdamW(layer.parameters(), lr=0.1)
    for epoch in (1, 2):
        for rows in np.split(np.random.default_rng([1, epoch]).permutation(10), [4, 8]):
            optimiser.zero_grad()
            torch.nn.CrossEntropyLoss()(layer(x[rows]), torch.tensor(split.labels[rows])).backward()
            optimiser.step()
    found, _ = trained("linear", split, tmp_path / "c", learning_rate=0.1)
    torch.testing.assert_close(found, torch.cat([layer.weight.flatten(), layer.bias]))


def test_a_last_batch_of_one_row_joins_the_one_before():
    drawn = METHODS["erm"].draw(np.zeros(9, int), None, 4, np.random.default_rng(0))
    assert [len(drawn.rows[batch]) for batch in drawn.batches] == [4, 5]


def test_divergence_is_named_and_never_stored(tiny_task, tmp_path):
    split = tiny_task.splits["train"]
    with pytest.raises(DivergenceError, match="epoch 1/2 is nan. Lower the learning rate"):
        trained("yearbook-cnn", split, tmp_path / "c", learning_rate=1e30, batch_size=2)
    assert not (tmp_path / "c").exists()


def test_reading_images_ahead_changes_nothing(tiny_task, tmp_path):
    split = tiny_task.splits["train"]
    lazy = replace(split, inputs=Images(split.inputs.__getitem__, np.arange(8)))
    plain, ahead = (
        trained("yearbook-cnn", examples, tmp_path / name, batch_size=1)[0]
        for name, examples in (("plain", split), ("ahead", lazy))
    )
    assert torch.equal(ahead, plain)


@pytest.mark.parametrize(
    ("gpus", "mps", "expected"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_device_is_the_best_available(monkeypatch, gpus, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert device.pick_device().type == expected
    with pytest.raises(InputError, match=f"'cuda:2' here. Use auto, {expected}"):
        device.pick_device("cuda:2")


@pytest.mark.parametrize(
    ("capability", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)]
)
def test_every_gpu_gets_mixed_precision(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert device.precision(torch.device("cuda")) == dtype
