"""Executable companion to Teney et al. (2023) on inversely correlated ID and OOD performance.

The public interface is what the book's API page lists. Names load on first use, so that
importing idood is quick and needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from idood.errors import IdoodError, needs_training_extra

if TYPE_CHECKING:
    from idood import theory
    from idood.data.task import Task
    from idood.reading import read
    from idood.reports.audit import audit
    from idood.reports.choose import choose
    from idood.reports.compare import compare
    from idood.reports.plot import plot
    from idood.results.store import load_metadata, load_results
    from idood.scoring import score
    from idood.studies.reload import load_classifier, load_logits
    from idood.studies.run import run_study
    from idood.training.diversity import diversity_loss
    from idood.training.own_features import trace_front, train_heads

__version__ = "0.1.0"
__all__ = [
    "IdoodError",
    "Task",
    "audit",
    "choose",
    "compare",
    "diversity_loss",
    "load_classifier",
    "load_logits",
    "load_metadata",
    "load_results",
    "plot",
    "read",
    "run_study",
    "score",
    "theory",
    "trace_front",
    "train_heads",
]

_MODULES = {
    "Task": "idood.data.task",
    "audit": "idood.reports.audit",
    "compare": "idood.reports.compare",
    "choose": "idood.reports.choose",
    "diversity_loss": "idood.training.diversity",
    "load_classifier": "idood.studies.reload",
    "load_logits": "idood.studies.reload",
    "load_metadata": "idood.results.store",
    "load_results": "idood.results.store",
    "plot": "idood.reports.plot",
    "read": "idood.reading",
    "run_study": "idood.studies.run",
    "score": "idood.scoring",
    "trace_front": "idood.training.own_features",
    "train_heads": "idood.training.own_features",
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("idood.theory")
    if name not in _MODULES:
        raise AttributeError(f"module 'idood' has no attribute {name!r}")
    with needs_training_extra():
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
