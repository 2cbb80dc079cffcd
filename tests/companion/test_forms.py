import sys
from pathlib import Path

import pytest

from idood import companion as book
from idood.companion import colab, display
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


def test_a_misspelt_setting_is_refused_and_a_notebooks_other_variables_are_not():
    with pytest.raises(InputError, match="no setting 'epoch'.*epochs"):
        book.load_study("diabetes130", {}, epoch=3)
    assert len(book.load_study("diabetes130", {"epoch": 3, "backbone": 7})[0]) == 300


def test_a_chapter_refuses_a_study_without_its_methods():
    with pytest.raises(InputError, match="needs the method 'diverse'"):
        book.load_study("diabetes130", needs=["erm", "diverse"])


def test_only_saved_results_get_our_names(tmp_path):
    folder = Path(__file__).parents[1] / "release/finished-run"
    assert book.load_study("pcam")[1]["label"] == "pilot DenseNets"
    assert book.load_study(str(folder))[1]["label"] == "your run"
    with pytest.raises(InputError, match="There is no folder"):
        book.load_study(str(tmp_path / "absent"))


def test_stacked_studies_keep_their_labels():
    pilots, pacs = book.load_study("pcam"), book.load_study("pacs")
    sizes = book.stack(pilots, pacs, pilots).groupby("network").size()
    assert sizes.to_dict() == {"pilot DenseNets": 25_000, "pacs": len(pacs[0])}


def test_a_chapter_that_compares_methods_gets_one_held_out_domain(capsys):
    whole, about_whole = book.load_study("pacs")
    for domain, options in (("art_painting", {}), ("sketch", {"held_out": "sketch"})):
        table, about = book.load_study("pacs", needs=["erm"], **options)
        assert table["ood_acc"].tolist() == whole.query("held_out == @domain")["ood_acc"].tolist()
        assert about["splits"] == about_whole["held_out"][domain] and domain in about["title"]
        assert ("'photo'" in capsys.readouterr().out) == (not options)
    for study, remedy in (("pacs", "'cartoon'"), ("diabetes130", "none")):
        with pytest.raises(InputError, match=f"has results for .*{remedy}"):
            book.load_study(study, held_out="mars")


def test_named_models_are_not_repeats_and_numbered_backbones_are():
    for model, options in (("resnet50-probe", {}), ("resnet18", {"backbone": "resnet18"})):
        table, about = book.load_study("pcam-confounded", needs=["erm"], **options)
        assert set(table["backbone"]) == {model} and about["title"].endswith(model)
    assert book.load_study("pcam", needs=["erm"])[0]["backbone"].nunique() == 10


def test_the_design_of_a_study_with_held_out_domains(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda content, **_: shown.append(content))
    book.show_design(book.load_study("pacs")[1])
    assert "10 epochs; 5 seeds" in shown[1]["text/plain"]


def test_a_captions_source_keeps_a_users_title_as_text():
    about = {"basis": "your own data", "scale": "book", "study": "s", "title": "<50, *a* $b$"}
    assert r"\<50, \*a\* \$b\$" in display.source_of(about)


def test_an_interval_is_cut_off_at_its_limits():
    shares = [0.98, 0.80]  # The mean is 0.89, and t = 12.706 standard errors of 0.09 lie each side.
    assert book.interval(shares) == pytest.approx((0.89 - 1.14356, 0.89 + 1.14356), abs=1e-4)
    assert book.interval(shares, limits=(0, 1)) == (0, 1)
    assert f"{book.interval(shares, limits=(0, 1)):.0%}" == "89% (0% to 100%)"
