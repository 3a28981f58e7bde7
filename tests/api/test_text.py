"""A quote that is shortened keeps its cause."""

import pytest

from accelpool.api.loss import Lost
from accelpool.api.text import quote, shorten

WRAPPING = "error in a layer: " * 40


def test_a_long_error_keeps_what_failed_and_why():
    quoted = quote(f"cannot start: {WRAPPING}GPU is lost")
    assert quoted.startswith('"cannot start: ') and quoted.endswith('GPU is lost"')


@pytest.mark.parametrize("before", [0, 3, 4, 40, 4000])
@pytest.mark.parametrize("after", [0, 8, 9, 40, 4000])
def test_a_known_cause_stays_wherever_it_stands(before, after):
    quoted = quote(f"{'error in a layer: ' * before}GPU is lost{', and a long hint' * after}", cause="gpu is lost")
    assert "GPU is lost" in quoted and len(quoted) <= 242


@pytest.mark.parametrize("limit", range(20, 60))
def test_no_number_is_cut_into_another(limit):
    short = shorten("Xid 119, " * 50, limit)
    assert len(short) <= limit
    assert {word for word in short.replace(".", " ").replace(",", " ").split() if word.isdigit()} == {"119"}


@pytest.mark.parametrize(
    ("faulty", "idled", "said"),
    [
        (140, 860, "17 min, of which 2 min faulty and 15 min idled"),
        (3750, 3750, "2.1 h, of which 1.0 h faulty and 1.1 h idled"),
        (20, 7200, "2.0 h, of which 20 s faulty and 2.0 h idled"),
        (0, 90, "2 min idled"),
        (0, 0, "none"),
    ],
)
def test_the_parts_of_lost_time_add_up_as_they_are_shown(faulty, idled, said):
    assert str(Lost(faulty, idled)) == said
