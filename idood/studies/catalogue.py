"""The studies, by name. Each of the paper's shares its designs with a related one."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from idood.data import (
    arxiv_archive,
    diabetes,
    imdb,
    mimic,
    pacs,
    pcam,
    wild_time,
    wilds_images,
    wilds_tasks,
)
from idood.data.split import InputKind
from idood.data.task import PinnedTask
from idood.errors import InputError
from idood.results.schema import FRONT, HEAD_METHODS, LABEL_SHIFT, LABEL_SHIFT_ORACLE
from idood.studies.colab_scale import colab_design
from idood.studies.designs import Arm, Design, HeadDesign, MethodDesign, Study
from idood.studies.experiments import Experiment
from idood.studies.experiments.choice import Choice, Probes
from idood.studies.experiments.front import Front, FrontAlone
from idood.studies.experiments.ridge import Ridge
from idood.studies.experiments.settings import Variations
from idood.studies.experiments.stain import Recoloured, Stain
from idood.training.backbone import FINE_TUNING_RECIPE, WILDS_RECIPE
from idood.training.classifier import Preprocessing
from idood.training.fit import Recipe
from idood.training.heads import HeadSettings
from idood.training.methods import SELECTIVE

PAPERS, RELATED, OWN = "paper's dataset", "related real data", "your own data"
NAMED = "a dataset that the paper names, in an experiment of our own"
DEFAULT_MODELS = {
    "images": "resnet50-probe",
    "text": "sentence-transformers/all-MiniLM-L6-v2-probe",
    "codes": "bag-of-embeddings",
    "numbers": "linear-probe",
}
LINEAR_RECIPE = replace(WILDS_RECIPE, epochs=10, weight_decay=0.0)  # As for the paper's heads.
QUICK_ROWS: dict[str, Any] = {"train_rows": 192, "evaluation_rows": 192}


def _head_scales(*, pretrained: bool = False) -> dict[str, HeadDesign]:
    def design(n_backbones: int, epochs: int, **rest: Any) -> HeadDesign:
        if pretrained:
            return HeadDesign(n_backbones=1, backbone=None, **rest)
        recipe = replace(WILDS_RECIPE, epochs=epochs)
        return HeadDesign(n_backbones=n_backbones, backbone=recipe, **rest)

    return {
        "quick": design(2, 1, n_seeds=2, heads=HeadSettings(n_heads=4, epochs=3), **QUICK_ROWS),
        "book": design(10, 3, heads=HeadSettings()),
        "paper": design(10, 5, heads=HeadSettings()),
    }


def _method_scales(
    *arms: Arm, more: Collection[str] = (), **book_rows: int
) -> dict[str, MethodDesign]:
    """`arms` are at the scale `book`. `paper` has 10 seeds, every row and `more` methods."""
    quick, paper = [], []
    for arm in arms:
        quick.append(replace(arm, n_seeds=1, recipe=replace(arm.recipe, epochs=2)))
        methods = (*arm.methods, *more)
        recipe = replace(arm.recipe, epochs=max(arm.recipe.epochs, 10))
        paper.append(replace(arm, n_seeds=10, recipe=recipe, methods=tuple(dict.fromkeys(methods))))
    return {
        "quick": MethodDesign(arms=tuple(quick), **QUICK_ROWS),
        "book": MethodDesign(arms=arms, **book_rows),
        "paper": MethodDesign(arms=tuple(paper)),
    }


def _arm(
    model: str,
    methods: tuple[str, ...],
    *,
    probe: bool = False,
    seeds: int,
    epochs: int,
    batch: int,
    rate: float,
) -> Arm:
    recipe = Recipe(epochs=epochs, batch_size=batch, learning_rate=rate)
    return Arm(model=model, probe=probe, recipe=recipe, methods=methods, n_seeds=seeds)


_MAIN_METHODS = (
    *("erm", "class-balanced", "mixup", "mixup-same-class-other-domain"),
    *(LABEL_SHIFT, LABEL_SHIFT_ORACLE),
)
_WITH_GROUPS = (*_MAIN_METHODS, "group-balanced")
_ALL_VARIANTS = tuple(dict.fromkeys((*_WITH_GROUPS, *SELECTIVE)))
_BALANCING = ("erm", "mildly-balanced", "class-balanced")

_PATCHES = _head_scales()
_TITLES = _method_scales(
    _arm("bert-tiny", _MAIN_METHODS, seeds=5, epochs=5, batch=128, rate=5e-4),
    more=SELECTIVE,
    train_rows=60_000,
    evaluation_rows=15_000,
)
_PICTURES = _method_scales(
    _arm("resnet50", _ALL_VARIANTS, probe=True, seeds=10, epochs=10, batch=128, rate=1e-3),
    _arm("resnet50", _MAIN_METHODS, seeds=5, epochs=5, batch=64, rate=3e-4),
    more=_ALL_VARIANTS,
)
_OPINIONS = _method_scales(
    _arm("bert-tiny", _ALL_VARIANTS, probe=True, seeds=10, epochs=10, batch=32, rate=1e-3),
    _arm("bert-tiny", _MAIN_METHODS, seeds=5, epochs=6, batch=32, rate=3e-4),
    more=_ALL_VARIANTS,
)
_CODES = _method_scales(
    _arm("bag-of-embeddings", _BALANCING, seeds=10, epochs=10, batch=128, rate=5e-4)
)


_PORTRAITS = _method_scales(
    _arm("yearbook-cnn", _WITH_GROUPS, seeds=10, epochs=5, batch=32, rate=1e-3), more=SELECTIVE
)
# The paper's small encoders leave the worst groups of the drift and the reviews at chance, so those
# get others. The shortcut fine-tunes a smaller network than Waterbirds does, to suit a CPU.
RESNET18, MINILM = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"
_DRIFT = _method_scales(
    replace(_PICTURES["book"].arms[0], model="resnet18", source=RESNET18, methods=_WITH_GROUPS),
    more=SELECTIVE,
)
_SHORTCUT = _method_scales(
    _PICTURES["book"].arms[0],
    replace(_PICTURES["book"].arms[1], model="resnet18", source=RESNET18, n_seeds=3),
    more=_ALL_VARIANTS,
)
_REVIEWS = _method_scales(
    replace(_OPINIONS["book"].arms[0], model="minilm", source=MINILM),
    _OPINIONS["book"].arms[1],
    more=_ALL_VARIANTS,
)

_DOMAINS = _method_scales(
    Arm(
        model="resnet18",
        source=RESNET18,
        probe=True,
        recipe=LINEAR_RECIPE,
        methods=(*HEAD_METHODS, FRONT),
        n_seeds=5,
    )
)


_PCAM, _CREDENTIALED = "120 MB", "none, since the tables must be your own"
_RESNET18 = ", and 47 MB for ResNet-18"
_RESNET, _BERT = ", and 100 MB for ResNet-50", ", and 18 MB for BERT-tiny"
_CENTRE_48, _CENTRE_224 = Preprocessing(crop=48), Preprocessing(resize=256, crop=224)
STUDIES = {
    "pcam": Study(pcam.stain_shift, "images", RELATED, _PCAM, _PATCHES),
    "arxiv-archive": Study(arxiv_archive.load, "text", RELATED, "193 MB" + _BERT, _TITLES),
    "pcam-confounded": Study(
        pcam.confounded,
        "images",
        RELATED,
        _PCAM + ", and 150 MB for two ResNets",
        _SHORTCUT,
        preprocessing=_CENTRE_48,
    ),
    "imdb-counterfactual": Study(
        imdb.load, "text", RELATED, "5 MB, and 110 MB for two encoders", _REVIEWS
    ),
    "diabetes130": Study(diabetes.load, "codes", RELATED, "3 MB", _CODES),
    "pcam-drift": Study(pcam.drift, "images", RELATED, _PCAM + _RESNET18, _DRIFT),
    "pacs": Study(pacs.load, "images", NAMED, "about 190 MB" + _RESNET18, _DOMAINS),
    "camelyon17": Study(
        wilds_images.camelyon17,
        "images",
        PAPERS,
        "10.7 GB",
        _PATCHES,
        backbones="official",
        mirrored="camelyon17_v1.0",
        published=wilds_images.CAMELYON17,
    ),
    "wildtime-arxiv": Study(
        wild_time.ARXIV.load,
        "text",
        PAPERS,
        "about 2 million titles, of unpublished size" + _BERT,
        _TITLES,
    ),
    "waterbirds": Study(
        wilds_images.waterbirds,
        "images",
        PAPERS,
        "470 MB" + _RESNET,
        _PICTURES,
        mirrored="waterbirds_v1.0",
        published=wilds_images.WATERBIRDS,
        preprocessing=_CENTRE_224,
    ),
    "civilcomments": Study(
        wilds_tasks.civilcomments,
        "text",
        PAPERS,
        "91 MB (273 MB from the mirror)" + _BERT,
        _OPINIONS,
        mirrored="civilcomments_v1.0",
    ),
    "mimic": Study(mimic.load, "codes", PAPERS, _CREDENTIALED, _CODES),
    "mimic-chronological": Study(
        partial(mimic.load, chronological=True), "codes", PAPERS, _CREDENTIALED, _CODES
    ),
    "yearbook": Study(wild_time.YEARBOOK.load, "images", PAPERS, "37 MB", _PORTRAITS),
}


def _with_colab(name: str, study: Study) -> Study:
    """Any but the paper's studies are small enough at the scale `book`."""
    book = study.scales["book"]
    colab = colab_design(name, book) if study.basis == PAPERS else book
    return replace(study, scales={"quick": study.scales["quick"], "colab": colab, **study.scales})


STUDIES = {name: _with_colab(name, study) for name, study in STUDIES.items()}


def _with_experiment(study: Study, experiment: Experiment, n_seeds: int, quick: Any) -> Study:
    """On the backbones of `study`, whose features it shares. `quick` shrinks the experiment."""
    scales = {
        scale: replace(design, experiment=experiment, n_seeds=n_seeds)
        for scale, design in study.scales.items()
        if isinstance(design, HeadDesign)
    }
    scales["quick"] = replace(scales["quick"], experiment=quick, n_seeds=2)
    return replace(study, scales=scales)


_PENALTIES = tuple(10 ** (power / 2) for power in range(4, -9, -1))  # From 100 to 0.0001.
_SETTINGS = Variations(
    learning_rate=(1e-4, 1e-2),
    batch_size=(8, 128, 512),
    diversity_weight=(0.0, 0.1, 1.0, 100.0),
    similarity=("cosine", "difference"),
)


def _choice(recoloured: Recoloured, probes: Probes | None) -> tuple[Choice, int, Choice]:
    choice = Choice(
        recoloured=recoloured,
        probes=probes,
        prevalences=(0.1, 0.3, 0.5, 0.7, 0.9),
        budgets=(10, 30, 100, 300, 1000),
        draws=4,
    )
    few = probes and replace(probes, recipe=replace(probes.recipe, epochs=2))
    return choice, 10, replace(choice, probes=few, budgets=(10, 30), draws=1)


def _experiments(name: str, sizes: tuple[int, ...], towards: str) -> dict[str, Study]:
    """Each is an experiment, its number of seeds, and its form at the scale `quick`."""
    ridge = Ridge(penalties=_PENALTIES, sizes=sizes)
    recoloured = replace(_RECOLOURED, towards=towards)
    directions = (1, 2, 4, 8, 16, 32, 64, 128, 256)
    stain = Stain(recoloured=recoloured, penalties=_PENALTIES, directions=directions)
    experiments: dict[str, tuple[Experiment, int, Experiment]] = {
        "ridge": (ridge, 3, replace(ridge, sizes=(64,))),
        "settings": (_SETTINGS, 2, _SETTINGS),
        "stain": (stain, 1, replace(stain, directions=(1, 16))),
        "choice": _choice(recoloured, None),
    }
    return {
        f"{name}-{key}": _with_experiment(STUDIES[name], *how) for key, how in experiments.items()
    }


_RECOLOURED = Recoloured(
    towards="ood_val", percentages=(33, 67, 100), colour_rows=1500, id_rows=2500
)
_PROBES = _PICTURES["book"].arms[0]
STUDIES |= _experiments("pcam", (300, 1_000, 3_000), towards="ood_val")
# Its OOD validation set is from yet another hospital, so the test images give the colours.
STUDIES |= _experiments("camelyon17", (300, 1_000, 3_000, 10_000, 30_000, 100_000), towards="ood")
STUDIES["pcam-confounded-choice"] = _with_experiment(
    _with_colab("", replace(STUDIES["pcam-confounded"], scales=_head_scales(pretrained=True))),
    *_choice(
        replace(_RECOLOURED, percentages=(100,)),
        Probes(recipe=_PROBES.recipe, methods=tuple(_PROBES.trained_methods)),
    ),
)
STUDIES["pcam-confounded-front"] = _with_experiment(
    STUDIES["pcam-confounded-choice"], FrontAlone(), 1, FrontAlone()
)


def _front(
    study: Study, towards: str, signed_weights: tuple[float, ...], **backbones: Any
) -> Study:
    """The signed loss grows exponentially in its weight × steps, so more rows need less of it."""
    front = Front(
        learning_rates=_SETTINGS.learning_rate,
        batch_sizes=_SETTINGS.batch_size,
        signed_weights=signed_weights,
        recoloured=replace(_RECOLOURED, towards=towards, percentages=()),
        directions=(8, 64),
        budgets=(10, 30, 100, 300, 1000),
        alpha=0.1,
    )
    study = _with_experiment(study, front, 10, replace(front, budgets=(10, 30)))
    scales = {scale: replace(design, **backbones) for scale, design in study.scales.items()}
    return replace(study, scales=scales)


def _fine_tuned_resnets() -> Study:
    book = replace(_PATCHES["book"], n_backbones=5, backbone=FINE_TUNING_RECIPE)
    quick = replace(_PATCHES["quick"], backbone=replace(FINE_TUNING_RECIPE, epochs=1))
    scales = {"quick": quick, "colab": book, "book": book, "paper": book}
    return replace(STUDIES["pcam"], download=_PCAM + _RESNET18, scales=scales)


_SIGNED = (0.036, 0.1, 0.3)  # The first is the paper's 10, divided among the 276 pairs of heads.
STUDIES["pcam-front"] = _front(STUDIES["pcam"], "ood_val", _SIGNED, first_seed=10)
STUDIES["pcam-front-resnet18"] = _front(_fine_tuned_resnets(), "ood_val", _SIGNED, model=RESNET18)
STUDIES["camelyon17-front"] = _front(STUDIES["camelyon17"], "ood", (0.001, 0.003, 0.01))
# The datasets of `wilds` that give each example one class.
WILDS_NAMES = (
    "amazon camelyon17 celebA civilcomments domainnet fmow iwildcam rxrx1 sqf waterbirds yelp"
)


def _wilds_study(name: str) -> Study:
    scales = _head_scales(pretrained=True)
    if name in STUDIES:
        return _with_colab(name, replace(STUDIES[name], scales=scales, backbones="train"))
    load, kind = partial(wilds_tasks.any_dataset, name), wilds_tasks.INPUT_KINDS.get(name, "images")
    study = Study(load, kind, RELATED, "the official archive", scales, preprocessing=_CENTRE_224)
    return _with_colab(name, study)


WILDS_STUDIES = {f"wilds-{name}": _wilds_study(name) for name in WILDS_NAMES.split()}


def is_study_name(name: object) -> bool:
    return isinstance(name, str) and name in STUDIES | WILDS_STUDIES


def default_arm(name: str, input_kind: InputKind, scale: str) -> Arm:
    """For a model that a study does not list. Linear ones get the SGD of the paper's heads."""
    model, probe = name.removesuffix("-probe"), name.endswith("-probe")
    if probe or input_kind == "numbers":
        methods = HEAD_METHODS if probe else ("erm",)
        arm = Arm(model=model, probe=probe, recipe=LINEAR_RECIPE, methods=methods, n_seeds=10)
    else:
        rate = 5e-5 if input_kind == "text" else 1e-4
        arm = _arm(model, ("erm",), seeds=3, epochs=5, batch=32, rate=rate)
    return _method_scales(arm)["book" if scale == "colab" else scale].arms[0]


def own_study(task: PinnedTask) -> Study:
    """A user's own dataset."""
    arm = default_arm(DEFAULT_MODELS[task.input_kind], task.input_kind, "book")
    download = "none" if task.input_kind == "numbers" else "the pretrained models"
    study = Study(lambda progress: task, task.input_kind, OWN, download, _method_scales(arm))
    return _with_colab(task.title, study)


def look_up(name: str | PinnedTask, scale: str) -> tuple[Study, Design]:
    study = own_study(name) if isinstance(name, PinnedTask) else (STUDIES | WILDS_STUDIES).get(name)
    if study is None:
        raise InputError(
            f"There is no study, file or folder {name!r}. The studies are: "
            f"{', '.join(STUDIES | WILDS_STUDIES)}."
        )
    if scale not in study.scales:
        raise InputError(f"There is no scale {scale!r}. Choose from: {', '.join(study.scales)}.")
    return study, study.scales[scale]
