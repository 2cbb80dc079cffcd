from dataclasses import make_dataclass

import pytest

from idood.results.identity import stored_form
from idood.studies.catalogue import look_up

HEADS, METHODS = look_up("pcam", "book")[1], look_up("yearbook", "book")[1]


@pytest.mark.parametrize("settings", [HEADS, HEADS.heads, HEADS.backbone, METHODS, METHODS.arms[0]])
def test_a_new_setting_is_stored_only_when_it_is_changed(settings):
    later = make_dataclass(
        "Later", [("warm_up", int, 0)], bases=(type(settings),), frozen=True, kw_only=True
    )
    assert stored_form(later(**vars(settings))) == stored_form(settings)
    assert stored_form(later(**vars(settings), warm_up=5)) == stored_form(settings) | {"warm_up": 5}
