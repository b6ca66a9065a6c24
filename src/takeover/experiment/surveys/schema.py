"""The schema and scoring of survey files. `takeover init` copies those in definitions/ into the study."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from takeover.common.errors import TakeoverError
from takeover.study.settings import Settings, SettingsFile

DEFINITIONS_DIRECTORY = Path(__file__).parent / "definitions"
MAX_TEXT_CHARACTERS = 5000
MAX_SCALE_POINT_COUNT = 25
MAX_ITEM_COUNT = 200
STEP_TOLERANCE = 1e-9
SCORE_DECIMAL_COUNT = 4


class Item(Settings):
    text: str = ""
    type: Literal["scale", "choice", "number", "text"] = "scale"
    min: float = 1
    max: float = 7
    step: float = Field(default=1, gt=0)
    labels: dict[float, str] = Field(default_factory=dict)  # of a scale's points
    choices: list[str] = Field(default_factory=list)
    reversed: bool = False  # If so, it scores min + max - answer.
    optional: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.type in ("scale", "number")

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.min >= self.max:
            raise ValueError(f"min must be below max, got {self.min:g} and {self.max:g}.")
        point_count = (self.max - self.min) / self.step + 1
        if self.type == "scale" and point_count > MAX_SCALE_POINT_COUNT:
            raise ValueError(
                f"a scale can have at most {MAX_SCALE_POINT_COUNT} points, got {point_count:g}. "
                "Increase `step`, or set `type: number`."
            )
        if self.type == "choice" and len(self.choices) < 2:
            raise ValueError(f"a choice needs two or more `choices`, got {len(self.choices)}.")
        return self

    def validate_answer(self, value: Any) -> None:
        """Raise an error for the participant unless `value` is a possible answer, or None, which clears the answer."""
        if value is None:
            return
        if self.type == "text":
            is_valid = isinstance(value, str) and len(value) <= MAX_TEXT_CHARACTERS
            expected = f"at most {MAX_TEXT_CHARACTERS} characters"
        elif self.type == "choice":
            is_valid = value in self.choices
            expected = "one of the choices"
        else:
            is_valid = type(value) in (int, float) and self.min <= value <= self.max
            if is_valid and self.type == "scale":
                is_valid = abs(math.remainder(value - self.min, self.step)) < STEP_TOLERANCE
            expected = f"a number from {self.min:g} to {self.max:g}"
        if not is_valid:
            raise TakeoverError(f"{self.text} Please give {expected}.")

    def score_answer(self, value: float) -> float:
        """Return the points of a numeric item's answer."""
        return float(self.min + self.max - value if self.reversed else value)


class Score(Settings):
    """The sum of the items, times a weight. An item listed twice counts twice."""

    items: list[str] = Field(min_length=1)
    weight: float = 1.0


class Survey(Settings):
    title: str
    instruction: str = ""
    items: dict[str, Item] = Field(min_length=1, max_length=MAX_ITEM_COUNT)
    scores: dict[str, Score] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _apply_item_defaults(cls, values: Any) -> Any:
        """Merge the file's `every_item` mapping into each item."""
        match values:
            case {"every_item": dict(defaults), "items": dict(items), **other_values}:
                merged = {name: defaults | item if isinstance(item, dict) else item for name, item in items.items()}
                return other_values | {"items": merged}
        return values

    @model_validator(mode="after")
    def _check_score_items(self) -> Self:
        for score_name, score in self.scores.items():
            for name in score.items:
                if name not in self.items or not self.items[name].is_numeric:
                    raise ValueError(
                        f"the score {score_name!r} uses {name!r}, which is not a numeric item. Correct its `items`."
                    )
        return self

    def compute_scores(self, answers: Mapping[str, Any]) -> dict[str, float]:
        """Return each score whose items all have a value in `answers`."""
        scores = {}
        for score_name, score in self.scores.items():
            if all(answers.get(name) is not None for name in score.items):
                total = sum(self.items[name].score_answer(answers[name]) for name in score.items)
                scores[score_name] = round(score.weight * total, SCORE_DECIMAL_COUNT)
        return scores


def load_survey(path: Path) -> Survey:
    """Read and validate a survey file. Errors name its line."""
    file = SettingsFile(path)
    survey = file.parse(Survey, file.values)
    for name, item in survey.items.items():
        if not item.text.strip():
            file.raise_error(("items", name), "`text` is empty. Fill it in, or remove the survey from the protocol.")
    return survey
