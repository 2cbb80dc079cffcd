"""The names that we know, and the role that each gives to a column."""

import re
from collections.abc import Sequence
from functools import cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words in the name of a score.
ACCURACY = _set("acc accuracy top1 idacc oodacc")
UNBOUNDED = _set("loss nll mse rmse mae perplexity ppl risk logloss xent entropy crossentropy")
LOWER = UNBOUNDED | _set("""
    err error errors wer cer eer ece mce ce brier mape fid fpr fnr fdr aurc bpc bpb crps regret
    misclassification gap drop cost distance""")
HIGHER = _set("""
    acc accuracy auc auroc aupr auprc ap f1 recall precision em tpr tnr iou miou dice bleu rouge mcc
    ndcg mrr psnr ssim map r r2 pearson spearman correlation corr reward success wga idacc oodacc
    sensitivity specificity kappa bacc""")
DIRECTED = LOWER | HIGHER
_ANY_METRIC = DIRECTED | _set("top1 top5 score value result performance")
VALIDATION = _set("val valid validation dev")
SPLITS = VALIDATION | _set("id iid ind ood test eval")
DATASETS = _set("""
    clean shifted corrupted imagenet objectnet cifar mnist cmnist svhn usps stl pacs vlcs officehome
    domainnet terra art cartoon photo sketch clipart painting quickdraw infograph caltech labelme
    camelyon iwildcam fmow civilcomments amazon poverty rxrx waterbirds celeba mnli multinli snli
    hans lexical subseq constituent entailed nonent squad imdb yelp matched frequency""")
_NO_METRIC = _set("""
    in out of dist distribution domain source target shift near far worst group avg average mean
    best final last overall set split pct percent""")
_ABOUT_A_SCORE = _set("""
    std stdev stddev sd se sem stderr var variance ci interval diff count n num examples samples
    size share confidence majority""")

# Words in the name of any other column.
_BOOKKEEPING = _set("""
    time timestamp date runtime second seconds secs minutes hours duration elapsed created updated
    hostname host node gpu device pid ip path dir unnamed state status note notes comment user
    memory mem""")
_SETTING = _set("""
    method algorithm algo setting config hparams lr wd decay l2 bs batch dropout momentum optimizer
    optimiser opt lambda alpha beta gamma rho eps epsilon temperature aug augment augmentation mixup
    smoothing penalty reg regularization regularisation scheduler schedule sampler warmup width
    depth layers hidden dim resolution pretrained pretrain pretraining init weight objective
    recipe variant strategy family pooling rule""")
_MODEL = _set("model arch architecture backbone net network encoder estimator classifier")
_HELD_OUT = re.compile(
    r"h[eo]ldout|le(ave|ft)(one)?out|(test|target|eval|ood)(env|domain|set|data)"
)
MAYBE_TEST_SET = _set("""
    fold split env environment site hospital center centre region country location year language
    lang target cohort subset set""")
# Words among a column's values.
METHODS = _set("""
    erm baseline ours dro groupdro gdro irm vrex coral dann mixup cutmix jtt dfr lisa swad sam sgd
    adam adamw resnet vit bert none default vanilla finetune probe true yes on""")
PARTS = _set("best last final latest ema swa raw")

# Whole names, as `key` gives them. Steps are in order of preference.
STEPS = """
    epoch step globalstep iteration iter trainingiteration checkpoint ckpt trainstep trainingstep
    round update""".split()  # noqa: SIM905
COUNTS = {*STEPS, *(f"{step}s" for step in STEPS), "tokens", "seen", "progress"}
_KINDS = {
    **dict.fromkeys(STEPS, "step"),
    **dict.fromkeys(_set("run uuid"), "run"),
    **dict.fromkeys(_set("name id label job version exp experiment"), "name"),
    **dict.fromkeys(_set("trial replicate repeat repetition rep randomstate"), "seed"),
    **dict.fromkeys(_set("head ema swa member threshold layer phase stage"), "part"),
    **dict.fromkeys(_set("learningrate imgsize imagesize lossfn"), "setting"),
    **dict.fromkeys(_set("dataset data ds task benchmark corpus domain iddataset"), "test set"),
    **dict.fromkeys(_set("shift corruption severity"), "test set"),
}

STEP_IN_NAME = re.compile(
    r"(?i)(?<![a-z])(epoch|ep|step|iter|iteration|it|checkpoint|ckpt|snapshot)s?[-_=: ]?(\d+)"
    r"(?!\.?\d)([kmb](?![a-z]))?"
)
FACTORS = {"k": 10**3, "m": 10**6, "b": 10**9}
# The last number of a name, as in "model_500.pth" or "1.5k".
LAST_NUMBER = re.compile(r"(?i)(\d+(?:\.\d+)?)([kmb](?![a-z]))?\D*$")
SEED_IN_NAME = re.compile(r"(?i)seed[-_=: ]?\d+|(?<![a-z0-9])(s|(run|trial|rep|version)[-_ ]?)\d+")


def words(name: object) -> list[str]:
    """The lower-case words of a name, whatever separates them."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(name))
    return re.findall(r"[^\W_]+", spaced.lower())


def plain_words(name: object) -> set[str]:
    """Its words without their digits, so that resnet50 is a resnet."""
    return set(re.findall(r"[^\W\d]+", " ".join(words(name))))


def bare(name: object) -> str:
    return "".join(words(name))


def is_same(first: object, second: object) -> bool:
    """Whether they differ only in case, spaces, and punctuation that is no part of a number."""
    signs = re.compile(r"(?:(?<![^\W_])[-.])?\d+|\+")
    return bare(first) == bare(second) and signs.findall(str(first)) == signs.findall(str(second))


def last_part(name: str) -> str:
    """The innermost key of a nested name, such as "lr" of "config/optimiser.lr"."""
    return re.split(r"[./](?=[^\W\d])", name)[-1]


def _key_words(name: str) -> list[str]:
    return words(last_part(re.sub(r"(?i)(?<=\w)[\W_](name|id|idx|type|number)$", "", name)))


def key(name: str) -> str:
    """What a column is known by: "globalstep" for "trainer/global_step", "run" for "run_id"."""
    return "".join(_key_words(name))


@cache
def kind(name: str) -> str | None:
    """The role that a name gives to its column, or None if we do not know the name."""
    parts = set(_key_words(name))
    if key(name) in _KINDS:
        return _KINDS[key(name)]
    if "seed" in parts:
        return "seed"
    if _SETTING.intersection(_key_words(name)[-1:]):
        return "setting"
    if parts & _BOOKKEEPING or re.fullmatch(r"column \d+|index", name):
        return "bookkeeping"
    if metric_words(name) or (parts & _ABOUT_A_SCORE and parts & SPLITS):
        return "measurement"
    if _HELD_OUT.search(key(name)):
        return "test set"
    if parts & _SETTING:
        return "setting"
    return "model" if _MODEL.intersection(_key_words(name)[-1:]) else None


def ends_in_a_setting(text: str) -> bool:
    """Whether a number after this text is a seed or a setting, as after "erm_seed" or "lr="."""
    word = "".join(words(text)[-1:])
    is_seed = SEED_IN_NAME.match(f"{word}0") is not None
    return is_seed or word in MAYBE_TEST_SET or kind(word) == "setting"


def side(name: str) -> str | None:
    """The split that a score's name is about, if it says: "id", "ood" or "ood_val"."""
    parts, letters = set(words(name)), bare(name)
    if parts & (_ABOUT_A_SCORE | _BOOKKEEPING):
        return None
    if "ood" in parts or re.search("outofdist|outofdomain|^oodacc", letters):
        return "ood_val" if parts & VALIDATION else "ood"
    if parts & {"id", "iid", "ind"} or letters.startswith(("indist", "indomain", "idacc")):
        is_identifier = words(name)[-1] == "id" and kind(name) not in (None, "name", "measurement")
        return None if is_identifier or "train" in parts else "id"
    return None


def metric_words(name: str) -> list[str]:
    """The words that name a metric. In "FPR at 95% TPR" that is only the first."""
    measured = re.split(r"(?i)@|(?<![^\W_])at(?![^\W\d_])", name)[0]
    parts = (word if word in _ANY_METRIC else word.rstrip("0123456789") for word in words(measured))
    found = [word for word in parts if word in _ANY_METRIC]
    return [word for word in found if word != "r"] or found  # ImageNet-R is no correlation.


def names_only_a_split(name: str) -> bool:
    return plain_words(name) <= SPLITS | _NO_METRIC | _ANY_METRIC


def names_only_a_test_set(name: str) -> bool:
    """Whether no word of a score's name could be a metric that we do not know."""
    usual = SPLITS | DATASETS | MAYBE_TEST_SET | _NO_METRIC | _ANY_METRIC | {"image", "net"}
    name = re.sub(r"(?i)v\d+", " ", name)
    readings = (plain_words(spelling) - usual for spelling in (name, name.lower()))
    return any(all(len(word) == 1 for word in unknown) for unknown in readings)


def telling_words(labels: Sequence[str]) -> list[set[str]]:
    """The words of each label that some other label lacks."""
    sets = [plain_words(label.lower()) for label in labels]
    return [own - set.intersection(*sets) for own in sets]


def are_datasets(name: str, labels: Sequence[str]) -> bool:
    """Whether half of a column's labels differ by a dataset, as "erm_photo" or "pacs_A" do.

    A column such as `pretraining` says that they were trained on.
    """
    sets = (plain_words(label.lower()) for label in labels)
    n_datasets = sum(
        bool(telling & DATASETS or (own & DATASETS and all(len(w) == 1 for w in own - DATASETS)))
        for own, telling in zip(sets, telling_words(labels), strict=True)
    )
    return n_datasets >= max(2, len(labels) / 2) and not re.search("(?i)train|init|aug", name)


def are_settings(labels: Sequence[str]) -> bool:
    """Whether a label says only what was trained, as "erm" and "lr0.1" do, unlike "erm_east"."""
    usual = METHODS | _SETTING | _MODEL
    sets = (plain_words(label.lower()) for label in labels)
    return any(
        telling <= usual and own & usual and not own & MAYBE_TEST_SET
        for own, telling in zip(sets, telling_words(labels), strict=True)
    )
