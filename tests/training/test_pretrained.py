"""Encoders from Hugging Face, as tiny models with random weights in local folders."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import idood
from idood.data.task import pin
from idood.training import models, pretrained
from idood.training.backbone import Pretrained
from idood.training.encoders import encode
from idood.training.features import cached_features
from idood.training.models import model_named

CPU = torch.device("cpu")
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "plot"]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
TEXT = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 12}
VISION = SIZES | {"image_size": 16, "patch_size": 4}
SMALL = {"n_seeds": 1, "epochs": 1, "methods": "erm", "workers": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:Training may have")


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """Some processors would encode in bfloat16."""
    monkeypatch.setattr("idood.training.device.precision", lambda device: torch.float32)


def save_model(folder, config, seed=0):
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    return str(folder)


def save_bert(folder, seed=0):
    return save_model(folder, transformers.BertConfig(**TEXT), seed)


def text_task(n_words=(6, 6, 6)):
    rng, splits = np.random.default_rng(0), {}
    for name, length in zip(("train", "id", "ood"), n_words, strict=True):
        texts = [" ".join(rng.choice(WORDS[5:], length - row % 2)) for row in range(6)]
        splits[name] = texts, [0, 1] * 3
    return idood.Task.from_arrays(**splits)


@pytest.mark.parametrize("suffix", ["-probe", ""])
def test_a_run_is_tied_to_its_encoders_weights(tmp_path, private_cache, suffix):
    name, task, run = save_bert(tmp_path / "encoder"), text_task(), tmp_path / "run"
    options = SMALL | {"models": name + suffix, "out": run}
    idood.run_study(task, **options)
    texts, logits = list(task.splits["ood"].inputs), idood.load_logits(run, 0)
    before = (run / "run.json").read_text()

    save_bert(tmp_path / "encoder", seed=1)
    with pytest.raises(idood.IdoodError, match="has changed since this run began"):
        idood.run_study(task, **options | {"n_seeds": 2})
    assert (run / "run.json").read_text() == before
    np.testing.assert_array_equal(idood.load_logits(run, 0), logits)
    if suffix:
        with pytest.raises(idood.IdoodError, match="has changed"):
            idood.load_classifier(run, 0)
        shutil.rmtree(private_cache)
        with pytest.raises(idood.IdoodError, match="has changed"):
            idood.load_logits(run, 0, task=task)
        save_bert(tmp_path / "encoder")
        (tmp_path / "encoder/README.md").write_text("A model card changes no weights.")
    np.testing.assert_allclose(idood.load_classifier(run, 0)(texts).detach(), logits, atol=1e-3)


def test_new_weights_under_an_old_name_get_new_features(tmp_path, monkeypatch):
    """As on the hub, where a model's name is all that the cache's key has."""
    monkeypatch.setattr(models.pooch, "file_hash", lambda path: "the same")
    task, logits = text_task(), []
    for seed in (0, 1):
        name, run = save_bert(tmp_path / "encoder", seed), tmp_path / f"run-{seed}"
        idood.run_study(task, models=f"{name}-probe", out=run, **SMALL)
        logits.append(idood.load_logits(run, 0))
    assert np.abs(logits[0] - logits[1]).max() > 0.1
    with pytest.raises(idood.IdoodError, match="has changed"):
        idood.load_logits(tmp_path / "run-0", 0, task=task)


def test_texts_that_are_cut_are_counted(tmp_path):
    name = save_bert(tmp_path / "encoder")  # It takes ten words, between its two special tokens.
    idood.run_study(text_task((10, 11, 40)), models=f"{name}-probe", out=tmp_path / "run", **SMALL)
    splits = idood.load_metadata(tmp_path / "run")["splits"]
    assert [splits[split].get("altered") for split in ("train", "id", "ood")] == [
        None,
        {"texts were cut at 12 tokens": 3},
        {"texts were cut at 12 tokens": 6},
    ]


def test_a_models_own_code_is_never_run_or_offered(tmp_path, monkeypatch):
    name, marker = save_bert(tmp_path / "encoder"), tmp_path / "ran"
    (tmp_path / "encoder/custom.py").write_text(f"open({str(marker)!r}, 'w').close()")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    config = {"model_type": "custom", "auto_map": classes}
    (tmp_path / "encoder/config.json").write_text(json.dumps(config))
    questions = []
    monkeypatch.setattr("builtins.input", lambda question: questions.append(question) or "y")
    with pytest.raises(idood.IdoodError, match="needs its own code, which idood never runs"):
        idood.run_study(text_task(), models=name, out=tmp_path / "run", **SMALL)
    assert not questions and not marker.exists()


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_the_text_half_of_a_dual_encoder_equals_each_text_alone(tmp_path, kind):
    config = getattr(transformers, f"{kind}Config")(text_config=TEXT, vision_config=VISION)
    encoder = model_named(save_model(tmp_path, config), "text").encoder_from({}).eval()
    texts = np.array(["good film", "bad", "plot " * 30], object)
    for text, found in zip(texts, encoder(torch.from_numpy(encoder.prepare(texts))), strict=True):
        tokens = encoder.tokenizer(text, return_tensors="pt", truncation=True, max_length=12)
        alone = encoder.body(input_ids=tokens["input_ids"]).last_hidden_state
        torch.testing.assert_close(found, alone[0].mean(dim=0), atol=1e-4, rtol=1e-4)


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    name = save_model(tmp_path, transformers.ViTMAEConfig(**VISION))
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    encoder = model_named(name, "images").encoder_from({})
    images = torch.randint(256, (2, 16, 16, 3), dtype=torch.uint8)
    whole = transformers.ViTMAEModel.from_pretrained(name, mask_ratio=0.0)
    expected = whole((images / 127.5 - 1).permute(0, 3, 1, 2)).last_hidden_state.mean(dim=1)
    torch.testing.assert_close(encoder(images), expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(encoder(images), encoder(images))


def test_t5_never_computes_in_float16(tmp_path, monkeypatch):
    config = transformers.T5Config(vocab_size=9, d_model=8, d_ff=8, num_layers=1, num_heads=1)
    encoder = model_named(save_model(tmp_path, config), "text").encoder_from({})
    for dtype in (torch.float16, torch.bfloat16):
        monkeypatch.setattr(pretrained, "precision", lambda device, dtype=dtype: dtype)
        assert encoder.move_to(CPU).reduced_precision == (dtype == torch.bfloat16)
    tokens = encoder.prepare(np.array(["good film"], object))
    assert encode(encoder, tokens, device=CPU, label="").shape == (1, 8)


def test_features_that_are_not_finite_are_never_cached(tmp_path, private_cache):
    name, task = save_bert(tmp_path / "encoder"), text_task()
    model = transformers.AutoModel.from_pretrained(name)
    model.embeddings.position_embeddings.weight.data[7] = np.inf  # Only longer texts reach it.
    model.save_pretrained(tmp_path / "new")
    (tmp_path / "new/model.safetensors").replace(tmp_path / "encoder/model.safetensors")
    backbone = Pretrained(model_named(name, "text"))
    with pytest.raises(idood.IdoodError, match="NaN or infinity for train features"):
        cached_features(pin(task)[0], backbone, device=CPU)
    assert not list(private_cache.rglob("features.npz"))


@pytest.mark.parametrize("suffix", ["-probe", ""])
def test_a_run_is_tied_to_its_vocabulary_and_finds_it_from_anywhere(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    save_bert(tmp_path / "encoder")
    idood.run_study(text_task(), models=f"encoder{suffix}", out=tmp_path / "run", **SMALL)
    monkeypatch.chdir(tmp_path / "run")
    assert idood.load_classifier(".", 0).predict("plot") in ([0], [1])
    (tmp_path / "encoder/vocab.txt").write_text("\n".join([*WORDS[:-1], "cast"]))
    with pytest.raises(idood.IdoodError, match="has changed"):
        idood.load_classifier(".", 0)


def test_the_fingerprint_covers_tokens_that_its_text_lacks(tmp_path):
    encoder = pretrained.Text(save_bert(tmp_path))
    before = models.fingerprint(encoder)
    encoder.body.get_input_embeddings().weight.data[WORDS.index("plot")] *= -1
    after = models.fingerprint(encoder)
    assert before[:-2] == after[:-2] and not models.same_weights(before, after)
