"""Encoders whose weights come from timm or from Hugging Face."""

import inspect
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from idood.data.split import Inputs
from idood.errors import DownloadError, InputError, needs_training_extra
from idood.training.device import precision
from idood.training.encoders import Encoder, Pixels

MAX_TOKENS = 300


def is_timm_model(name: str) -> bool:
    with needs_training_extra():
        import timm
    return name.startswith(("timm/", "hf-hub:")) or timm.is_model(name)


def timm_encoder(name: str) -> Encoder:
    with needs_training_extra():
        import timm
    with _fetching(name):
        source = f"hf-hub:{name}" if name.startswith("timm/") else name
        body = timm.create_model(source, pretrained=True, num_classes=0)
    config: Any = body.pretrained_cfg
    side = config["input_size"][-1]
    fixed_side = side if config.get("fixed_input_size") else None
    return Pixels(body, _width(body, side), config["mean"], config["std"], fixed_side)


def hub_image_encoder(name: str) -> Encoder:
    with needs_training_extra():
        from transformers import AutoImageProcessor
    with _fetching(name), _quiet_transformers():
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    model = _hub_model(name, "vision_model")
    body, fixed_side = _MeanOverPositions(model), getattr(model.config, "image_size", None)
    if hasattr(model.config, "patch_size") and model.config.model_type.startswith("dino"):
        fixed_side = None  # These fit their position embeddings to any size.
    width = _width(body, fixed_side or 224)
    return Pixels(body, width, processor.image_mean, processor.image_std, fixed_side)


class _MeanOverPositions(nn.Module):
    """Of a model's last layer. Its own pooler may never have been trained."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        config: Any = self.model.config
        options = {}
        if config.model_type == "vit_mae":  # It would shuffle the patches, and hide most of them.
            config.mask_ratio = 0.0
            order = torch.arange((config.image_size // config.patch_size) ** 2)
            options["noise"] = order.to(pixels.device, torch.float32).expand(len(pixels), -1)
        last = self.model(pixel_values=pixels, **options).last_hidden_state
        return last.mean(dim=(2, 3)) if last.ndim == 4 else last.mean(dim=1)


@torch.no_grad()
def _width(body: nn.Module, side: int) -> int:
    return body.eval()(torch.zeros(1, 3, side, side)).shape[1]


class Text(Encoder):
    """The mean of a transformer's last layer over a text's tokens."""

    reduced_precision = True
    tokens_at_once = 640  # On a CPU. A GPU takes 64 times as many.

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__()
        with needs_training_extra():
            from transformers import AutoTokenizer
        with _fetching(name), _quiet_transformers():
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self.body = _hub_model(name, "text_model", **options)
        self.width = self.body.config.hidden_size

    @property
    def max_tokens(self) -> int:
        positions = getattr(self.body.config, "max_position_embeddings", 0)
        limit = min(MAX_TOKENS, self.tokenizer.model_max_length)
        return min(limit, positions) if positions > 0 else limit

    def checksums(self) -> tuple[int, int]:
        """Of the tokens' embeddings, and of the vocabulary."""
        vocabulary = json.dumps(self.tokenizer.get_vocab(), sort_keys=True).encode()
        embeddings = self.body.get_input_embeddings().weight.float().numpy(force=True)
        return zlib.crc32(embeddings.tobytes()), zlib.crc32(vocabulary)

    def move_to(self, device: torch.device) -> Encoder:
        if "t5" in self.body.config.model_type:  # Its activations overflow in float16.
            self.reduced_precision = precision(device) != torch.float16
        return self.to(device)

    def prepare(self, inputs: Inputs) -> Inputs:
        """Each token's number plus one, which leaves zero for padding."""
        dtype = np.int16 if len(self.tokenizer) < 2**15 else np.int32
        tokens = np.zeros((len(inputs), self.max_tokens), dtype)
        for row, numbers in enumerate(self._tokenise(inputs, self.max_tokens)):
            tokens[row, : len(numbers)] = np.add(numbers, 1)
        return np.ascontiguousarray(tokens[:, : tokens.any(axis=0).sum()])

    def count_cut(self, inputs: Inputs) -> int:
        """How many of the texts `prepare` cuts short."""
        limit = self.max_tokens
        return sum(len(numbers) > limit for numbers in self._tokenise(inputs, limit + 1))

    def _tokenise(self, inputs: Inputs, limit: int) -> Iterator[list[int]]:
        texts = np.asarray(inputs)
        for start in range(0, len(texts), 4096):
            chunk = texts[start : start + 4096].tolist()
            yield from self.tokenizer(chunk, truncation=True, max_length=limit)["input_ids"]

    def forward(self, batch: Tensor) -> Tensor:
        """Texts of like length go through together, which saves padding and biases no batch."""
        lengths, order = (batch != 0).sum(dim=1).clamp(min=1).sort(stable=True)
        budget = self.tokens_at_once * (1 if batch.device.type == "cpu" else 64)
        texts_in_budget = budget // int(lengths[len(lengths) // 2])
        # A power of two, because a CPU compiles a kernel for each new shape.
        size = max(8, 2 ** (texts_in_budget.bit_length() - 1))
        tokens = (batch[order, : int(lengths[-1])].long() - 1).clamp(min=0)
        keyword, means = "input_ids", []
        if "inputs_embeds" in inspect.signature(self.body.forward).parameters:  # Not in CLIP.
            # One look-up for all chunks, since each makes a gradient as large as the vocabulary.
            keyword, tokens = "inputs_embeds", self.body.get_input_embeddings()(tokens)
        for chunk, counts in zip(tokens.split(size), lengths.split(size), strict=True):
            real = torch.arange(int(counts[-1]), device=batch.device) < counts[:, None]
            output = self.body(**{keyword: chunk[:, : real.shape[1]]}, attention_mask=real)
            means.append((output.last_hidden_state * real[..., None]).sum(dim=1) / counts[:, None])
        return torch.cat(means)[order.argsort()]


def _hub_model(name: str, part: str, **options: Any) -> Any:
    """Of a model that has several parts, such as CLIP or T5, only the encoder that is needed."""
    from transformers import AutoModel

    with _fetching(name), _quiet_transformers():
        model = AutoModel.from_pretrained(name, trust_remote_code=False, **options).float()
    return model.get_encoder() if model.config.is_encoder_decoder else getattr(model, part, model)


@contextmanager
def _fetching(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's HTTP client, and so its errors, vary by version.
        if "trust_remote_code" in str(error):
            raise InputError(
                f"The model {repository} needs its own code, which idood never runs. Compute its "
                "features yourself, and give them to idood.Task.from_arrays."
            ) from error
        raise DownloadError(
            f"Could not load {repository} from Hugging Face: {error}\nCheck its name, and that it "
            "takes this kind of input. If it does, run again to retry, or set HF_HOME to a Hugging "
            "Face cache that holds it."
        ) from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """At each load it would list the pretraining heads, which are left out on purpose."""
    from transformers.utils import logging

    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
