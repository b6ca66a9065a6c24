"""The items and the scoring of the cognitive tasks."""

from itertools import islice

import numpy as np
import pytest

from takeover.experiment.tasks.cognitive import CognitiveTask, score_task
from takeover.recording.markers import NdrtMarker, TaskAnswerMarker, TaskItemMarker

N_BACK = {"kind": "n_back"}
N_BACK_ITEMS = [(1, None), (3, "4"), (5, "7"), (7, "1"), (9, "2"), (11, "5")]  # (time in s, expected answer)
COUNT_DOWN = {"kind": "count_down", "start": 3000, "step": 3}


def create_markers(task, items, answers):
    return [
        NdrtMarker(time_s=0, ndrt="task", by="plan", task=task),
        *(TaskItemMarker(time_s=time_s, word="0", expected=expected, within_s=3) for time_s, expected in items),
        *(TaskAnswerMarker(time_s=time_s, answer=answer, by="console") for time_s, answer in answers),
    ]


def test_two_back_expects_the_digit_before_the_previous_one():
    items = list(islice(CognitiveTask(kind="n_back", n=2).generate_items(np.random.default_rng(0)), 12))
    assert [item.expected for item in items[:11]] == [None] * 3 + [item.word for item in items[1:9]]
    assert np.diff([item.onset_s for item in items[:11]]) == pytest.approx(2.25)
    assert items[11].word == "new_list"


def test_route_expects_the_heading_after_all_turns():
    start, *turns, question = islice(CognitiveTask(kind="route").generate_items(np.random.default_rng(0)), 8)
    headings = {"east": 1, "north": 1j, "west": -1, "south": -1j}
    rotations = {"left": 1j, "right": -1j, "straight": 1}
    assert headings[question.expected] == headings[start.word] * np.prod([rotations[turn.word] for turn in turns])


def test_n_back_scores_each_completed_item_once():
    # Late but correct; correct; wrong and then corrected; missed; cut off by the end at 13 s.
    answers = [(5.5, "4"), (6, "7"), (7.5, "9"), (8, "1"), (11.5, "5")]
    assert score_task(create_markers(N_BACK, N_BACK_ITEMS, answers), 13) == (4, 0.5, 1.75)


def test_task_without_answers_has_no_accuracy():
    assert np.isnan(score_task(create_markers(N_BACK, N_BACK_ITEMS, []), 13).task_accuracy)


def test_n_back_matches_answers_that_arrive_after_the_next_item():
    answers = [(time_s + 2.4, digit.replace("4", "9")) for time_s, digit in N_BACK_ITEMS[1:]]
    assert score_task(create_markers(N_BACK, N_BACK_ITEMS, answers), 20).task_accuracy == 0.8


def test_count_down_counts_a_typing_error_once():
    answers = enumerate(["3000", "2997", "2949", "2991", "2988"])
    assert score_task(create_markers(COUNT_DOWN, [], answers), 13).task_accuracy == 0.75


def test_count_down_continues_from_a_wrong_answer():
    answers = [(2, "2997"), (4, "2995"), (7, "2992"), (9, "2989"), (20, "1")]
    assert score_task(create_markers(COUNT_DOWN, [], answers), 13) == (4, 0.75, 2)
