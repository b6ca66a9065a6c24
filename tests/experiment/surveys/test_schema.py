"""The validation and scoring of surveys."""

import pytest

from takeover.common.errors import TakeoverError
from takeover.experiment.surveys.schema import DEFINITIONS_DIRECTORY, load_survey

PSS10_PATH = DEFINITIONS_DIRECTORY / "pss10.yaml"


@pytest.fixture
def pss10(tmp_path):
    path = tmp_path / "pss10.yaml"
    path.write_text(PSS10_PATH.read_text().replace('text: ""', "text: Question"))
    return load_survey(path)


def test_pss10_requires_item_texts():
    with pytest.raises(TakeoverError, match=r"pss10\.yaml, line 7, items\.pss_1: `text` is empty"):
        load_survey(PSS10_PATH)


def test_pss10_reverses_four_items(pss10):
    unstressed = {f"pss_{number}": 4 if number in (4, 5, 7, 8) else 0 for number in range(1, 11)}
    assert pss10.compute_scores(unstressed) == {"pss10": 0}
    assert pss10.compute_scores(dict.fromkeys(unstressed, 1)) == {"pss10": 6 + 4 * 3}


def test_incomplete_survey_has_no_score(pss10):
    assert pss10.compute_scores({"pss_1": 1}) == {}


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("min: 7, max: 7", "min must be below max, got 7 and 7"),
        ("min: 0, max: 25", "at most 25 points, got 26"),
        ("type: choice, choices: [a]", "two or more `choices`, got 1"),
        ("type: text", "the score 'total' uses 'q', which is not a numeric item"),
    ],
)
def test_invalid_item_is_rejected(tmp_path, item, message):
    path = tmp_path / "survey.yaml"
    path.write_text("title: T\nscores: {total: {items: [q]}}\nitems: {q: {text: Q, " + item + "}}")
    with pytest.raises(TakeoverError, match=message):
        load_survey(path)
