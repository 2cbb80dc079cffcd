"""Executable companion to Teney et al. (2023) on inversely correlated ID and OOD performance.

The public names are listed in `__init__.pyi`. Each loads on first use, so that importing idood is
quick and needs no torch.
"""

from typing import Any

import lazy_loader

from idood.errors import needs_training_extra

__version__ = "0.1.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with needs_training_extra():
        return _load(name)
