import pandas as pd
import pytest

from idood import read


@pytest.fixture
def folder(tmp_path):
    """Writes files, given as text or as tables by their paths, and returns their folder."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_table = isinstance(content, pd.DataFrame)
            path.write_text(content.to_csv(index=False) if is_table else content, "utf-8")
        return tmp_path

    return write


@pytest.fixture
def runs_of():
    """The (ID, OOD) pairs of each run, in an order that does not depend on the input's."""

    def find(source, **options):
        models = read(source, **options).table.round(6)
        runs = models.sort_values(["step", "id"]).groupby("run")
        return sorted(rows[["id", "ood"]].to_numpy().tolist() for _, rows in runs)

    return find
