"""Tables become matrices and come back with nothing lost."""

from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
import torch
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skclue._search._gradient import SearchBatch
from skclue._table import Layout, Schema, as_table, percentiles, reference_values

PANDAS_COLUMNS = [
    *(
        pd.Series([1.5, -2.25, 4.0], dtype=d)
        for d in [float, "float32", "Float64", object]
    ),
    *(pd.Series([1, 2, 7], dtype=d) for d in [int, "uint8", "Int64", "int16[pyarrow]"]),
    *(
        pd.Series(["a", "b", "é"], dtype=d)
        for d in ["str", "string", object, "category"]
    ),
    *(pd.Series([True, True, False], dtype=d) for d in [bool, "boolean", object]),
    pd.Series([3, 1, 2], dtype=pd.CategoricalDtype([9, 3, 2, 1], ordered=True)),
    pd.cut(pd.Series([1, 5, 9]), 3),
]
POLARS_COLUMNS = [
    *(pl.Series([1.5, -2.25, 4.0], dtype=d) for d in [pl.Float64, pl.Float32]),
    *(pl.Series([1, 2, 7], dtype=d) for d in [pl.Int64, pl.UInt8]),
    *(
        pl.Series(["a", "b", "é"], dtype=d)
        for d in [pl.String, pl.Categorical, pl.Enum(["z", "é", "b", "a"])]
    ),
    pl.Series([True, True, False]),
]
TABLES = [
    *(c.to_frame("c") for c in PANDAS_COLUMNS),
    *(c.to_frame("c") for c in POLARS_COLUMNS),
    *(np.array([[1], [2], [7]], dtype=d) for d in [float, "float32", "int8"]),
    np.array([[True], [True], [False]]),
    np.array([["a", 1.5], ["b", 2], ["c", 4]], dtype=object),
]


def describe(X):
    return f"{type(X).__module__.split('.')[0]}-{as_table(X).describe_dtype(0)['name']}"


def assert_same(result, expected):
    assert type(result) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(result, expected, check_exact=True)
    elif isinstance(expected, pl.DataFrame):
        pl.testing.assert_frame_equal(
            result, expected, check_exact=True, categorical_as_str=True
        )
    else:
        assert_array_equal(result, expected, strict=True)


def learn(X, **settings):
    table = as_table(X)
    schema = Schema.from_state(Schema.infer(table, **settings).to_state())
    return schema, table, schema.read(table)


@pytest.mark.parametrize("X", TABLES, ids=describe)
def test_a_table_is_rebuilt_from_its_values(X):
    schema, _, values = learn(X)
    assert_allclose(schema.decode(schema.encode(values)), values)
    assert_same(schema.build(values), X)


@pytest.mark.parametrize("X", TABLES, ids=describe)
def test_writing_changes_only_the_chosen_cells_of_a_copy(X):
    schema, table, values = learn(X)
    untouched = table.take(np.arange(3))
    where = np.zeros(values.shape, dtype=bool)
    where[0] = True
    expected = table.take(np.array([2, 1, 2]))
    if isinstance(X, pd.DataFrame):
        expected.index = X.index
    assert_same(schema.write(table, values[[2, 0, 0]], where), expected)
    assert_same(X, untouched)


@pytest.mark.parametrize("X", TABLES, ids=describe)
def test_variants_are_written_straight_from_their_rows(X):
    schema, table, values = learn(X)
    for n_rows in (1, 3, 7, 1500):
        rows = np.arange(n_rows) % 3
        where = np.zeros((n_rows, table.n_columns), dtype=bool)
        where[::2] = True
        donors = np.where(where[:, 0], 2 - rows, rows)
        expected = table.take(donors)
        if isinstance(X, pd.DataFrame):
            expected.index = X.index[rows]
        assert_same(schema.write(table, values[donors], where, rows=rows), expected)


class Ledger(pd.DataFrame):
    @property
    def _constructor(self):
        return Ledger


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 1]])
def test_variants_are_like_the_frame_but_share_nothing_with_it(rows):
    X = Ledger({"a": [1.5, 2.5], "b": [1, 2], "c": ["x", "y"]}, index=["p", "q"])
    X = X.astype({"b": "Int64", "c": "category"})
    X.attrs["unit"] = "kg"
    schema, table, values = learn(X)
    untouched, where = X.copy(), np.tile([True, False, False], (len(rows), 1))
    written = schema.write(table, values[rows], where, rows=np.array(rows))
    assert_same(written, X.take(rows))
    assert written.attrs == X.attrs
    written["b"].array[0], written["c"].array[0] = 9, "y"
    assert not np.shares_memory(written["a"], X["a"])
    assert_same(X, untouched)


@pytest.mark.parametrize(
    ("train", "given", "expected"),
    [
        ([0.5, 1.5], pd.Series([3, 4]), pd.Series([0.5, 4])),
        ([0.5, 1.5], pd.array([3, None]), pd.array([0.5, None])),
        ([-300, 1], pd.Series([3, 4], dtype="uint8"), pd.Series([-300, 4])),
        (["a", "b"], pd.Series([np.nan] * 2), pd.Series(["a", np.nan], dtype=object)),
        (
            ["a", "b"],
            pd.Categorical(["b", "b"]),
            pd.Categorical(["a", "b"], ["b", "a"]),
        ),
        ([0.5, 1.5], pl.Series([3, None]), pl.Series([0.5, None])),
        ([0.5, 1.5], pl.Series([Decimal(3), Decimal(4)]), pl.Series([0.5, 4])),
        (["a", "b"], pl.Series([None, None]), pl.Series(["a", None])),
        (
            ["a", "b"],
            pl.Series(["b", "b"], dtype=pl.Enum(["b"])),
            pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])),
        ),
    ],
)
def test_a_dtype_widens_rather_than_lose_a_new_cell(train, given, expected):
    frame = pl.DataFrame if isinstance(given, pl.Series) else pd.DataFrame
    schema, _, values = learn(frame({"c": train}))
    result = schema.write(as_table(frame({"c": given})), values, np.array([[1], [0]]))
    assert_same(result, frame({"c": expected}))


def test_arrays_widen_too():
    for train, new in [([[0.5], [1.5]], [[3]]), ([["longer"], ["z"]], [["z"]])]:
        schema, _, values = learn(np.array(train))
        result = schema.write(as_table(np.array(new)), values[:1], np.ones((1, 1)))
        assert result.tolist() == train[:1]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"n": [1, 2, np.nan], "c": ["a", "b", None]}),
        pd.DataFrame({"n": [1, 2, pd.NA], "c": ["a", "b", pd.NA]}, dtype=object),
        pd.DataFrame({"n": pd.array([1, 2, None]), "c": pd.array([False, True, None])}),
        pl.DataFrame({"n": [1, 2, None], "c": ["a", "b", None]}),
        pl.DataFrame({"n": [1.0, 2.0, float("nan")], "c": [False, True, None]}),
        [[1, "a"], [2, "b"], [None, float("nan")]],
    ],
)
def test_every_spelling_of_a_gap_is_missing(X):
    schema, table, values = learn(X)
    assert_array_equal(schema.encode(values), [[-1, 1, 0], [1, 0, 1], [np.nan] * 3])
    assert table.missing().tolist() == [[False] * 2, [False] * 2, [True] * 2]


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1], [2], [-999]], -999)
    assert_array_equal(learn(X)[2], [[1], [2], [np.nan]])


def test_decoding_keeps_numbers_whole_and_within_the_training_range():
    X = pd.DataFrame({"count": [0.0, 0.0, 9.0], "size": [0.5, 1.0, 2.0]})
    wild = np.array([[-5, -5], [2.4, 1.4], [50, 50]])
    for setting, middle in [
        ("auto", [2, 1.4]),
        (None, [2.4, 1.4]),
        (["size"], [2.4, 1]),
    ]:
        schema = learn(X, integer_features=setting)[0]
        low = [0, 1 if setting == ["size"] else 0.5]
        assert_allclose(schema.decode(schema.encode(wild)), [low, middle, [9, 2]])


cells = {
    "float": st.floats(-1e12, 1e12).filter(lambda x: x == 0 or abs(x) > 1e-100),
    "int": st.integers(-(10**6), 10**6),
    "text": st.sampled_from(["a", "b", "c"]),
}


@st.composite
def frames(draw):
    n_rows = draw(st.integers(1, 6))
    kinds = draw(st.lists(st.sampled_from(sorted(cells)), min_size=1, max_size=4))
    columns = {
        f"{kind}{j}": [
            draw(cells[kind]),
            *draw(st.lists(st.none() | cells[kind], min_size=n_rows, max_size=n_rows)),
        ]
        for j, kind in enumerate(kinds)
    }
    return draw(st.sampled_from([pd.DataFrame, pl.DataFrame]))(columns)


@given(frames())
def test_any_frame_survives_encoding(X):
    schema, table, values = learn(X)
    decoded = schema.decode(schema.encode(values))
    assert_allclose(decoded, values, rtol=0, atol=1e-12 * np.nanmax(np.abs(values)))
    assert_same(schema.write(table, values, ~np.isnan(values)), X)


def project(layout, outputs):
    rows = torch.zeros_like(outputs.detach()).reshape(-1, layout.width)
    batch = SearchBatch(layout, rows, None, rows == 0, rows - np.inf, rows + np.inf)
    return batch.project(outputs).reshape(outputs.shape)


@given(frames(), st.integers(0, 10))
def test_the_search_sees_the_rows_that_the_user_gets(X, seed):
    schema = learn(X)[0]
    outputs = np.random.default_rng(seed).normal(0, 2, (5, len(schema.owners)))
    layout = Layout(schema, torch.device("cpu"), torch.float64)
    searched = project(layout, torch.tensor(outputs))
    assert_allclose(searched, schema.encode(schema.decode(outputs)), atol=1e-6)


def test_categories_pass_the_softmax_gradient_straight_through():
    schema = learn(pd.DataFrame({"a": list("xyz"), "n": [0, 1, 2], "b": list("pqp")}))[
        0
    ]
    layout = Layout(schema, torch.device("cpu"), torch.float64)
    outputs = torch.tensor([1.0, 0.0, -1.0, 9.0, 900.0, 901.0], dtype=torch.float64)

    def soft(v):
        return torch.cat([v[:3].softmax(0), v[3:4], v[4:].softmax(0)])

    jacobian = torch.autograd.functional.jacobian
    assert_allclose(project(layout, outputs), [1, 0, 0, 1.5**0.5, 0, 1])
    assert_allclose(
        jacobian(partial(project, layout), outputs), jacobian(soft, outputs), atol=1e-12
    )


def test_percentiles_count_ties_half():
    references = reference_values(np.array([[0], [0], [np.nan], [5], [9]]))
    asked = np.array([[-1], [0], [1], [9], [10], [np.nan]])
    assert_array_equal(
        percentiles(references, asked)[:, 0], [0, 25, 50, 87.5, 100, np.nan]
    )


def test_percentiles_of_a_long_column_are_close():
    references = reference_values(np.arange(100_000.0)[:, None])
    assert percentiles(references, np.array([[12_345.0]])) == pytest.approx(
        12.345, abs=0.03
    )
