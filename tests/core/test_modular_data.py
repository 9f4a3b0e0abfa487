"""The table of modular addition."""

import pytest

import mechinterp as mi


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({}, [3, 4]),
        ({"separate_embeddings": True}, [3, 9]),
        ({"equals_token": True}, [3, 4, 5]),
        ({"separate_embeddings": True, "equals_token": True}, [3, 9, 10]),
    ],
)
def test_the_row_of_three_plus_four(options, tokens):
    data = mi.modular_arithmetic(5, **options)
    assert len({tuple(row) for row in data.inputs}) == len(data.labels) == 25
    assert list(data.inputs[3 * 5 + 4]) == tokens
    assert data.labels[3 * 5 + 4] == 2


@pytest.mark.parametrize("modulus", [1, 7.0, 10**6])
def test_an_impossible_modulus_is_refused(modulus):
    with pytest.raises(mi.UsageError, match=r"task\.modulus must be"):
        mi.modular_arithmetic(modulus)
