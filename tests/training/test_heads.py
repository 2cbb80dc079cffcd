import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from idood.bench.steps import reference_step
from idood.errors import DivergenceError, InputError
from idood.training.diversity import SIMILARITIES
from idood.training.heads import HeadSettings, LinearHeads


def make_heads(n_classes=2, seeds=(0, 1), n_rows=21, n_features=6, stream=0, **settings):
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(n_rows, n_features, generator=generator, dtype=torch.float64)
    labels = features[:, :n_classes].argmax(dim=1)
    settings = HeadSettings(**{"n_heads": 3, "batch_size": 8, **settings})
    return LinearHeads(features, labels, settings, n_classes=n_classes, seeds=seeds, stream=stream)


def trained(heads):
    for epoch in range(1, heads.settings.epochs + 1):
        heads.train_epoch(epoch)
    return heads


def logits(heads):
    """With axes (seed, class, head, example)."""
    by_seed = [layer.weight @ heads.features.T + layer.bias[..., None] for layer in heads.layers()]
    return torch.stack(by_seed).transpose(1, 2)


def stacked(modules, part):
    return torch.stack([part(module) for module in modules], dim=1)


@given(
    similarity=st.sampled_from(SIMILARITIES),
    n_classes=st.integers(2, 6),
    n_heads=st.integers(1, 5),
    batch_size=st.integers(1, 30),
    weight=st.sampled_from([0, 0.3, 10]),
    seed=st.integers(0, 1000),
)
def test_gradient_equals_autograd(similarity, n_classes, n_heads, batch_size, weight, seed):
    heads = make_heads(
        n_classes,
        [seed],
        n_heads=n_heads,
        batch_size=batch_size,
        diversity_weight=weight,
        similarity=similarity,
        learning_rate=1.0,
    )
    modules, step = reference_step(heads, 0)
    weights, biases = heads.weight.clone(), heads.bias.clone()
    rows = heads.shuffled_batches()[0]
    step(rows[0])
    heads.step(rows)
    torch.testing.assert_close(
        (weights - heads.weight)[0], stacked(modules, lambda m: m.weight.grad)
    )
    torch.testing.assert_close((biases - heads.bias)[0], stacked(modules, lambda m: m.bias.grad))


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("shared", [False, True])
def test_trajectories_equal_torch_sgd_for_every_seed(similarity, n_classes, shared, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)  # Shared batches are split by it.
    heads = make_heads(
        n_classes, range(4), similarity=similarity, shared_order=shared, learning_rate=0.003
    )
    assert heads.by_example == (n_classes == 6)
    assert heads.features_first == (n_classes == 2 and not shared)
    start = heads.weight.clone()
    references = [reference_step(heads, seed) for seed in range(4)]
    for _ in range(4):
        for rows in heads.shuffled_batches():  # The last of each three is short.
            heads.step(rows)
            for seed, (modules, step) in enumerate(references):
                step(rows[0 if shared else seed])
                torch.testing.assert_close(heads.weight[seed], stacked(modules, lambda m: m.weight))
                torch.testing.assert_close(heads.bias[seed], stacked(modules, lambda m: m.bias))
    assert (heads.weight - start).abs().max() > 0.05
    expected = stacked(references[1][0], lambda m: m(heads.features).T)
    torch.testing.assert_close(logits(heads)[1], expected)


def test_a_seed_does_not_depend_on_its_neighbours():
    together, alone = trained(make_heads(seeds=[3, 7])), trained(make_heads(seeds=[7]))
    torch.testing.assert_close(together.weight[1], alone.weight[0])


def test_each_seed_stream_and_epoch_sees_every_row_in_its_own_order():
    orders = [
        order.tolist()
        for heads in (make_heads(stream=0), make_heads(stream=1))
        for _ in range(2)
        for order in torch.cat(heads.shuffled_batches(), dim=1)
    ]
    assert all(sorted(order) == list(range(21)) for order in orders)
    assert len({tuple(order) for order in orders}) == 8


@pytest.mark.parametrize("similarity", ["squared", "cosine"])
def test_squared_losses_learn_and_spread_the_heads(similarity):
    def alignment(weight):
        heads = make_heads(
            n_rows=400, n_features=30, similarity=similarity, diversity_weight=weight, epochs=20
        )
        trained(heads)
        assert (logits(heads).argmax(dim=1) == heads.labels).double().mean() > 0.7
        rows = torch.nn.functional.normalize(heads.weight[:, 1], dim=2)
        return (rows @ rows.mT).triu(1).abs().mean()

    assert alignment(10) < alignment(0) / 3


def test_the_printed_loss_diverges_with_a_clear_error():
    heads = make_heads(n_rows=400, similarity="signed")
    with pytest.raises(DivergenceError, match=r"diverged in epoch \d+.*no lower bound.*'squared'"):
        trained(heads)


def test_too_large_a_step_diverges_with_other_advice():
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        trained(make_heads(learning_rate=10.0))


@pytest.mark.parametrize(
    "setting", [{"n_heads": 0}, {"learning_rate": float("nan")}, {"diversity_weight": -1}]
)
def test_impossible_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        HeadSettings(**setting)
