"""Runs the loaders of the `wilds` package, which were written for pandas 1."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from idood.data.download import reading
from idood.errors import DataError

# Only a missing or damaged file raises these. Any other error may be the loader's own.
_FILE_ERRORS = (OSError, UnicodeDecodeError, pd.errors.EmptyDataError, pd.errors.ParserError)
_LOADER_ERRORS = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def load(name: str, obtain: Callable[..., Path]) -> Any:
    """A dataset of `wilds`, from the folder that `obtain(folder_name, url, size=…)` gives.

    We avoid the package's own downloader, because it retries without TLS.
    """
    if "wilds" not in sys.modules and "outdated" not in sys.modules:
        sys.modules["outdated"] = None  # type: ignore[assignment]
        try:
            import wilds  # Without `outdated`, it does not go online to look for updates.
        finally:
            del sys.modules["outdated"]
    import wilds
    from wilds.datasets.wilds_dataset import WILDSDataset

    folders = []

    def locate(dataset: Any, root_dir: str, download: bool) -> str:
        archive = dataset.versions_dict[dataset.version]
        folder, size = f"{dataset.dataset_name}_v{dataset.version}", archive["compressed_size"]
        folders.append(obtain(folder, archive["download_url"], size=size))
        stack.enter_context(_like_pandas_1())  # Only now, since a mirror uses pandas too.
        return str(folders[0])

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(WILDSDataset, "initialize_data_dir", locate))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        # Importing FMoW's loader lifts Pillow's limit for the whole process.
        stack.enter_context(mock.patch.object(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS))
        try:
            return wilds.get_dataset(name)
        except _FILE_ERRORS:
            if not folders:
                raise
            with reading(folders[0]):
                raise
        except _LOADER_ERRORS as error:
            if not folders:
                raise
            raise DataError(
                f"The loader in wilds {version('wilds')} failed on {folders[0]} ({error!r}). If "
                "its tables are whole and unedited, keep them: the loader does not work with "
                f"pandas {pd.__version__}, NumPy {np.__version__} or PyTorch {version('torch')}. "
                "Try earlier versions, such as pandas 2.2."
            ) from error


@contextlib.contextmanager
def _like_pandas_1() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # Some of FMoW's timestamps have fractions of a second, and most have none.
        to_datetime = partial(pd.to_datetime, format="ISO8601")
        stack.enter_context(mock.patch.object(pd, "to_datetime", to_datetime))
        # The loaders of RxRx1 and CelebA write into `.values`.
        for table in (pd.Series, pd.DataFrame):
            stack.enter_context(mock.patch.object(table, "values", _writable(table.values)))
        if pd.__version__.startswith("3."):  # Several loaders write numbers into text columns.
            stack.enter_context(pd.option_context("future.infer_string", False))
        yield


def _writable(values: Any) -> property:
    """The property `values`, giving a copy where it would give a read-only array."""

    def get(table: pd.Series | pd.DataFrame) -> Any:
        array = values.fget(table)
        return (
            array.copy() if isinstance(array, np.ndarray) and not array.flags.writeable else array
        )

    return property(get)
