from . import theory as theory
from .data.task import Task as Task
from .errors import IdoodError as IdoodError
from .reading import read as read
from .reports.audit import audit as audit
from .reports.choose import choose as choose
from .reports.compare import compare as compare
from .reports.plot import plot as plot
from .results.store import load_metadata as load_metadata
from .results.store import load_results as load_results
from .scoring import score as score
from .studies.reload import load_classifier as load_classifier
from .studies.reload import load_logits as load_logits
from .studies.run import run_study as run_study
from .training.diversity import diversity_loss as diversity_loss
from .training.own_features import trace_front as trace_front
from .training.own_features import train_heads as train_heads

__version__: str
