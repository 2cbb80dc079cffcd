import matplotlib as mpl
import numpy as np
import pytest
import seaborn as sns
from matplotlib.path import Path

from idood import companion as book


@pytest.fixture
def axes():
    with mpl.rc_context():
        yield book.panels(2)


def test_a_clouds_outlines_hold_the_stated_shares_of_the_points(axes):
    points = np.random.default_rng(0).multivariate_normal([80, 60], [[1, -2], [-2, 9]], 6000)
    book.cloud(axes[0], *points.T, book.GREY)
    inside = [Path(patch.get_xy()).contains_points(points).mean() for patch in axes[0].patches]
    assert [share for share in inside if share > 0.01] == pytest.approx([0.95, 0.5], abs=0.02)


@pytest.mark.parametrize("points", [np.eye(2), np.ones((300, 2)), np.c_[:300, :300]])
def test_points_without_a_density_are_drawn_as_dots(axes, points):
    book.cloud(axes[0], *points.T, book.GREY)
    np.testing.assert_array_equal(axes[0].collections[0].get_offsets(), points)


def test_one_legend_names_each_series_of_every_panel_once(axes):
    axes[0].plot([0, 1], label="erm")
    axes[0].axhline(0)
    sns.lineplot(x=[0, 1] * 2, y=range(4), hue=["erm", "erm", "mine", "mine"], ax=axes[1])
    book.label_marks(axes[0])
    (legend,) = axes[0].figure.legends
    assert [text.get_text() for text in legend.texts] == ["ERM", "mine"]
    assert axes[1].get_legend() is None
