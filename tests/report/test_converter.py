"""The process that draws the charts."""

import pytest
import vl_convert

from whybox.report import converter

CHART = {"mark": "bar", "data": {"values": [{"a": "größe\n日本"}]}, "encoding": {"x": {"field": "a"}}}


def test_it_draws_what_the_library_draws():
    assert converter.convert("vegalite_to_svg", CHART) == vl_convert.vegalite_to_svg(CHART)


def test_a_chart_that_cannot_be_drawn_is_an_error_and_spoils_no_other():
    with pytest.raises(ValueError, match="conversion failed"):
        converter.convert("vegalite_to_svg", {"mark": "none such"})
    assert converter.convert("vegalite_to_svg", CHART).startswith("<svg")


def test_a_process_that_has_died_is_replaced():
    process = converter._process()
    process.kill()
    process.wait()
    assert converter.convert("vegalite_to_svg", CHART).startswith("<svg")
