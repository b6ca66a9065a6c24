"""The balance measure, on tables whose result is known."""

import pandas as pd
import pytest

from takeover.experiment.design.balance import compute_balance, describe_balance


def create_table(orders):
    """`orders` holds each participant's tasks as a string. Scenarios rotate."""
    rows = [
        (participant, position + 1, (participant + position) % len(order), task)
        for participant, order in enumerate(orders)
        for position, task in enumerate(order)
    ]
    return pd.DataFrame(rows, columns=["participant", "trial", "scenario", "ndrt"])


@pytest.mark.parametrize(
    ("orders", "against", "expected"),
    [
        (["abba"] * 8, "position", (8, 1.0, True)),
        (["abba"] * 3 + ["baab"], "position", (2, 0.5, False)),
        (["abba", "baab"], "position", (0, 0.0, False)),
        (["acbd", "bdac"], "position", (1, 3**-0.5, True)),  # a and b against c and d is confounded
        (["abc", "bca", "cab"], "predecessor", (2, 1.0, True)),
        (["abc", "bca", "cab", "cba", "acb", "bac"], "predecessor", (0, 0.5, False)),
        (["ab", "ba"], "scenario", (2, 1.0, True)),
    ],
)
def test_compute_balance_on_known_tables(orders, against, expected):
    balance = compute_balance(create_table(orders), ["ndrt"]).set_index(["factor", "against"])
    assert tuple(balance.loc["ndrt", against]) == pytest.approx(expected)


def test_compute_balance_skips_missing_values():
    table = create_table(["abab", "baba"]).drop(index=[1, 5]).assign(condition=None)
    table["group"] = table["participant"].map({0: "x"})
    balance = compute_balance(table.sample(frac=1, random_state=0), ["ndrt", "condition", "group"])
    assert set(balance["factor"]) == {"scenario", "ndrt"}
    assert balance.set_index(["factor", "against"]).loc[("ndrt", "predecessor"), "spread"] == 0


def test_group_that_follows_the_task_order_is_confounded():
    table = create_table(["ab", "ab", "ba", "ba"])
    table["group"] = table["participant"] // 2
    description = describe_balance(compute_balance(table, ["ndrt", "group"]))
    assert description.startswith("Confounded: group with ndrt order.")
