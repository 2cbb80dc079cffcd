"""The encoder of a table's rows, which may have categories and missing cells."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from idood.data.split import Inputs
from idood.training.encoders import Standardised

MAX_CATEGORIES = 100  # Of one column. Rarer ones count as unseen.


class Tabular(Standardised):
    """Standardised numbers, and then a 0 or 1 for each category that training saw.

    It takes rows as `read_cells` gives them, and a missing number counts as its column's `mean`.
    `categories` has a list for each column, which is empty for a column of numbers.
    """

    @staticmethod
    def summarise(train: Any, floor: float = 0.0) -> dict[str, Any]:
        train, summary = np.asarray(train), {}
        if train.dtype == object:
            summary["categories"] = [
                _commonest(column) if isinstance(column[0], str) else [] for column in train.T
            ]
            train = np.where(list(map(bool, summary["categories"])), 0, train).astype(float)
        if np.isnan(train).any():
            filled = SimpleImputer(keep_empty_features=True).fit_transform(train)
            # A constant column must stay constant, however its mean was rounded.
            train = np.fmin(np.fmax(filled, np.fmin.reduce(train)), np.fmax.reduce(train))
        return Standardised.summarise(train, floor) | summary

    def __init__(
        self, mean: list[float], deviation: list[float], categories: list[list[str]] | None = None
    ) -> None:
        self.are_categories = np.array([bool(known) for known in categories or [[]] * len(mean)])
        self.categories = [known for known in categories or [] if known]
        super().__init__(*np.array([mean, deviation])[:, ~self.are_categories].tolist())
        self.width += sum(map(len, self.categories))

    def prepare(self, inputs: Inputs) -> Inputs:
        cells = np.asarray(inputs)
        numbers = cells[:, ~self.are_categories].astype(float) if self.categories else cells
        scaled = np.asarray(super().prepare(numbers))
        scaled[np.isnan(numbers)] = 0
        if not self.categories:
            return scaled
        one_hot = OneHotEncoder(
            categories=self.categories, handle_unknown="ignore", sparse_output=False, dtype="f4"
        )
        return np.hstack([scaled, one_hot.fit_transform(cells[:, self.are_categories])])


def _commonest(column: np.ndarray) -> list[str]:
    return sorted(pd.Series(column).value_counts().sort_index().nlargest(MAX_CATEGORIES).index)
