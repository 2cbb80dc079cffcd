"""The errors that idood raises on purpose. Each message names a cause and a remedy."""

import math
import numbers
from collections.abc import Iterator
from contextlib import contextmanager

_TRAINING_PACKAGES = {
    *("gdown", "h5py", "huggingface_hub", "joblib", "psutil", "sklearn", "threadpoolctl", "timm"),
    *("torch", "torchvision", "transformers", "wilds"),
}


class IdoodError(Exception):
    """The base of every error that idood raises on purpose.

    Those about bad input are also `ValueError`s. The command line prints them without a traceback.

    Example:
        >>> try:
        ...     idood.audit("no such file.csv")
        ... except idood.IdoodError as error:
        ...     print(error)
        There is no file or folder no such file.csv. Check the path.
    """


class InputError(IdoodError, ValueError):
    """An argument, table or folder cannot be used as given."""


class DataError(IdoodError):
    """A dataset is missing or damaged."""


class DownloadError(DataError):
    """A file could not be fetched."""


class DivergenceError(IdoodError):
    """Training left the range of useful numbers."""


class DiskFullError(IdoodError):
    """There is no room for a file."""


class JobError(IdoodError):
    """Some jobs of a study failed. The others are done."""


class MissingExtraError(IdoodError, ImportError):
    """An optional package is not installed."""


def check_whole_number(name: str, value: object, *, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")


def check_number(name: str, value: object, *, may_be_zero: bool = False) -> None:
    wanted = "a number from 0" if may_be_zero else "a positive number"
    if not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be {wanted}, not the {type(value).__name__} {value!r}.")
    if not 0 <= float(value) < math.inf or (value == 0 and not may_be_zero):
        raise InputError(f"{name} must be {wanted}, not {value}.")


@contextmanager
def needs_training_extra() -> Iterator[None]:
    """Around imports: say which extra to install if a training package is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _TRAINING_PACKAGES:
            raise
        raise MissingExtraError(
            f'Training needs {package}. In the idood folder, run: pip install ".[train]"'
        ) from error
