"""Binary operations, built in and from files."""

import numpy as np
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


def test_the_other_operations():
    assert mi.modular_arithmetic(5, "subtract").labels[3 * 5 + 4] == 4
    assert mi.modular_arithmetic(7, "multiply").labels[3 * 7 + 4] == 5
    with pytest.raises(mi.UsageError, match="one of add, subtract, multiply"):
        mi.modular_arithmetic(5, "divide")


@pytest.mark.parametrize(
    "text",
    [
        "0,2,1\n1,0,2\n2,1,0\n",
        "\ufeffSubtraction;;\r\n\r\n0,0;2,0;1,0;\r\n1,0;0,0;2,0;\r\n2,0;1,0;0,0;\r\n",
        "0.0e+00 2.0e+00 1.0e+00\n1 0 2\n2 1 0",  # NumPy
        ",0,1,2\n0,0,2,1\n1,1,0,2\n2,2,1,0\n",  # pandas
        '"e" "r" "s"\n"e" e s r\n"r" r e s\n"s" s r e\n',  # R
        "−\te\tr\ts\ns\ts\tr\te\ne\te\ts\tr\nr\tr\te\ts\n",  # rows in another order
        ",(1),(123),(132)\n(1),(1),(132),(123)\n(123),(123),(1),(132)\n(132),(132),(123),(1)\n",
        "*;e;r 1;r 2\ne;e;r 2;r 1\nr 1;r 1;e;r 2\nr 2;r 2;r 1;e\n",
        "*,1,2,3\n1,1,3,2\n2,2,1,3\n3,3,2,1\n",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode())
    found, expected = (
        mi.operation_table(tmp_path / "table.csv"),
        mi.modular_arithmetic(3, "subtract"),
    )
    assert np.array_equal(found.labels, expected.labels)
    assert np.array_equal(found.inputs, expected.inputs)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no table"),
        ("0,1\n1,0\n0,1", r"must be square.*\(3, 2\)"),
        ("0,1,2\n1,2,0\n2,0", "line 3: 2 cells"),
        ("1,2\n2,1", "has 2 at a = 0, b = 1"),
        ("0,1\n1,#N/A", "line 2: '#N/A' is not a number"),
        ("x,y\n0,1\n1,0", "no first column"),
        (",x,y\nx,x,y\ny,y,z", "line 3: 'z' is not an element"),
        (",x,y\nx,x,y\nx,y,x", "same elements, once each"),
    ],
)
def test_a_bad_table_is_named(text, cause, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(mi.UsageError, match=cause):
        mi.operation_table(tmp_path / "table.csv")
