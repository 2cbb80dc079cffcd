import numpy as np

from idood.data.stain import colour_shares, stain_groups


def test_shares_ignore_background():
    image = np.full((10, 10, 3), 255, np.uint8)
    image[:2] = [127, 31, 63]  # Densities ln 2, ln 8 and ln 4.
    np.testing.assert_allclose(colour_shares(image), [1 / 6, 3 / 6, 2 / 6])


def test_nearly_empty_patch_has_no_shares():
    image = np.full((10, 10, 3), 255, np.uint8)
    image[0, :9] = 0
    assert np.isnan(colour_shares(image)).all()


def test_groups_are_named_by_colour_and_ambiguous_patches_left_out():
    pink, purple = np.array([0.25, 0.45, 0.30]), np.array([0.26, 0.54, 0.20])
    noise = np.random.default_rng(0).normal(0, 0.01, (200, 3))
    for first, second, names in [(pink, purple, "pink purple"), (purple, pink, "purple pink")]:
        shares = np.vstack([first + noise, second - noise, (pink + purple) / 2, [np.nan] * 3])
        groups = stain_groups(shares, fit_on=np.arange(402) < 400)
        assert groups.tolist() == [*np.repeat(names.split(), 200), "", ""]
