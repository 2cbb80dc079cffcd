import sys
from pathlib import Path
from types import SimpleNamespace

import install_cell
import pytest

from idood import companion as book
from idood.companion import colab
from idood.errors import InputError
from idood.results.folder import default_folder


def test_at_colab_only_a_real_change_names_another_folder():
    plain = default_folder("camelyon17", "colab", {})
    assert default_folder("camelyon17", "colab", {"backbones": "train", "n_seeds": 3}) == plain
    assert default_folder("camelyon17", "colab", {"backbones": "official"}) != plain
    assert default_folder("camelyon17", "book", {"backbones": "train"}).name.endswith("-train")


@pytest.mark.parametrize(("study", "form"), [("camelyon17", {}), ("pcam", {"epochs": 2})])
def test_a_missing_run_names_the_folder_that_was_searched(study, form, tmp_path):
    with pytest.raises(InputError, match="set train = True") as error:
        book.load_study(study, {"scale": "colab", "train": False, "storage": str(tmp_path), **form})
    assert str(tmp_path / "runs" / f"{study}-colab") in str(error.value)


def test_colab_warns_of_a_run_that_a_disconnect_would_lose(monkeypatch, capsys):
    colab.warn_unless_on_drive(Path("runs"))
    monkeypatch.setitem(sys.modules, "google.colab", None)
    colab.warn_unless_on_drive(colab.DRIVE / "MyDrive/runs")
    assert capsys.readouterr().err == ""
    colab.warn_unless_on_drive(Path("runs"))
    assert "not on Drive" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["", " (1)"])
def test_a_wheel_that_colab_renamed_is_installed_under_its_own_name(suffix, tmp_path, monkeypatch):
    stem, commands = "idood-0.1.0-py3-none-any", []
    files = SimpleNamespace(upload=lambda: {f"{stem}{suffix}.whl": b"the latest upload"})
    monkeypatch.chdir(tmp_path)
    for module in ("google.colab", "google.colab.files"):
        monkeypatch.setitem(sys.modules, module, files)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    success = SimpleNamespace(returncode=0)
    monkeypatch.setattr("subprocess.run", lambda words, **_: commands.append(words) or success)
    exec(install_cell.with_install_cell("", ""), {})
    assert commands[0][-1] == f"{stem}.whl"
    assert Path(f"{stem}.whl").read_bytes() == b"the latest upload"


def test_an_interval_is_cut_off_at_its_limits():
    shares = [0.98, 0.80]  # The mean is 0.89, and t = 12.706 standard errors of 0.09 lie each side.
    assert book.interval(shares) == pytest.approx((0.89 - 1.14356, 0.89 + 1.14356), abs=1e-4)
    assert book.interval(shares, limits=(0, 1)) == (0, 1)
    assert f"{book.interval(shares, limits=(0, 1)):.0%}" == "89% (0% to 100%)"
