"""Other libraries' frames, and the rarer dtypes."""

import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose

from skclue import UncertaintyRegressor
from skclue._table import Schema, as_table
from skclue.inspection import value_of_measuring

from ..helpers import customers, new_customers, quick_explainer, quick_imputer
from ..inspection.calls import call_all

X, Y = customers()
NEW = new_customers(20)
CODES, CENTS = [1, 2, 5], [Decimal("1.25"), Decimal("2.50"), Decimal("7.00")]
DICTIONARY = pa.dictionary(pa.int8(), pa.int64())


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def test_an_arrow_table_gives_what_pandas_does(sparse):
    expected, found = sparse.explain(NEW), sparse.explain(arrow(NEW))
    assert found.counterfactuals.schema.equals(arrow(NEW).schema)
    assert found.counterfactuals.equals(arrow(expected.counterfactuals))
    assert str(found) == str(expected)
    assert_allclose(call_all(sparse, arrow(NEW), Y[:20]), call_all(sparse, NEW, Y[:20]))


def test_an_imputer_fitted_on_arrow_draws_arrow():
    imputer = quick_imputer().fit(arrow(X))
    assert imputer.feature_names_in_.tolist() == list(X)
    assert imputer.sample(3, random_state=0).to_pandas().dtypes.equals(X.dtypes)


@pytest.mark.parametrize(
    "convert", [arrow, pa.RecordBatch.from_pandas, lambda X: dd.from_pandas(X, 2)]
)
def test_swapped_columns_are_refused_in_any_frame(sparse, convert):
    swapped = NEW[["debt", "income", "age", "plan", "owner"]]
    network = sparse.estimator_
    assert_allclose(network.predict(convert(NEW)), network.predict(NEW))
    with pytest.raises(ValueError, match="Out of place: 'debt', 'income'"):
        network.predict(convert(swapped))


def test_swapped_arrow_columns_are_refused_for_any_model():
    model = UncertaintyRegressor(LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1))
    model.fit(X[["income", "debt"]], Y)
    with pytest.raises(ValueError, match="Out of place"):
        model.predict(arrow(X[["debt", "income"]]))


def in_pandas(dtype):
    return lambda cells: pd.DataFrame({"c": pd.Series(cells, dtype=dtype)})


def in_polars(dtype):
    return lambda cells: pl.DataFrame(pl.Series("c", cells, dtype))


def in_arrow(dtype):
    return lambda cells: pa.table({"c": pa.array(cells, dtype)})


RARE = {
    "pandas dictionary": (in_pandas(pd.ArrowDtype(DICTIONARY)), CODES),
    "pandas sparse": (in_pandas(pd.SparseDtype(float, 0.0)), [0.0, 1.0, 3.0]),
    "pandas Decimals": (in_pandas(object), CENTS),
    "pandas decimal128": (in_pandas(pd.ArrowDtype(pa.decimal128(5, 2))), CENTS),
    "array of Decimals": (lambda cells: np.array(cells, dtype=object)[:, None], CENTS),
    "polars Int128": (in_polars(getattr(pl, "Int128", pl.Int64)), CODES),
    "polars Object": (in_polars(pl.Object), ["a", "b", "c"]),
    "polars Decimal": (in_polars(pl.Decimal(5, 2)), CENTS),
    "Arrow dictionary": (in_arrow(DICTIONARY), CODES),
    "Arrow labels": (in_arrow(pa.dictionary(pa.int8(), pa.string())), ["a", "b", "c"]),
    "Arrow large text": (in_arrow(pa.large_string()), ["a", "b", "c"]),
    "Arrow decimal128": (in_arrow(pa.decimal128(5, 2)), CENTS),
    "Arrow uint8": (in_arrow(pa.uint8()), CODES),
}


def dtype_of(table):
    if isinstance(table, pd.DataFrame):
        return table["c"].dtype
    return table.schema if hasattr(table, "schema") else table.dtype


@pytest.mark.parametrize("name", RARE)
def test_a_rare_dtype_is_read_written_and_built(name):
    make, cells = RARE[name]
    schema = Schema.infer(table := as_table(make(cells)))
    assert schema.categorical[0] == ("dictionary" in name or isinstance(cells[0], str))
    values = schema.read(table)[::-1]
    written = schema.write(table, values, np.array([[True], [False], [True]]))
    assert dtype_of(written) == dtype_of(table.native)
    for result in (written, pickle.loads(pickle.dumps(schema)).build(values)):
        found = as_table(result).cells(0).tolist()
        assert [(type(c), c) for c in found] == [(type(c), c) for c in cells[::-1]]


@pytest.mark.parametrize("name", RARE)
def test_a_rare_dtype_is_imputed(name):
    make, cells = RARE[name]
    imputer = quick_imputer().fit(make(cells * 20))
    filled = as_table(imputer.transform(make([cells[0], None]))).cells(0).tolist()
    assert filled[0] == cells[0] <= filled[1] <= cells[2]
    assert type(filled[1]) is type(cells[0])


@pytest.mark.parametrize(
    "make", [in_pandas("null[pyarrow]"), in_polars(pl.Null), in_arrow(pa.null())]
)
@pytest.mark.parametrize("cell", [2.5, "a"])
def test_a_column_of_nulls_is_filled(make, cell):
    imputer = quick_imputer().fit(pd.DataFrame({"c": [cell] * 5}))
    assert as_table(imputer.transform(make([None]))).cells(0).tolist() == [cell]


@pytest.mark.parametrize("name", [name for name in RARE if "ecimal128" in name])
def test_a_decimal_widens_for_more_digits(name):
    schema = Schema.infer(table := as_table(RARE[name][0](CENTS)))
    written = schema.write(table, np.full((3, 1), 1.125), np.eye(3, 1, dtype=bool))
    assert as_table(written).cells(0).tolist() == [1.125, 2.5, 7]


def test_sparse_dummies_are_explained():
    table = pd.get_dummies(X, sparse=True, dtype=float)
    e = quick_explainer().fit(table, Y).explain(table[:10])
    assert e.changed.any()
    assert e.counterfactuals.dtypes.equals(table.dtypes)
    assert "it would be" in e.to_string(max_rows=None)


@pytest.mark.parametrize("rows", [dict(X.iloc[0]), X[:2].to_dict("records")])
def test_a_dict_gets_advice(sparse, rows):
    with pytest.raises(ValueError, match=r"Make a frame: pandas\.DataFrame"):
        sparse.explain(rows)


@pytest.mark.slow
def test_polars_output_needs_no_pyarrow():
    program = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *a: None if name == "pyarrow" else find(name, *a)
import sklearn
from tests.helpers import customers, quick_explainer
sklearn.set_config(transform_output="polars")
X, y = customers()
X.loc[::9, "debt"] = None
explainer = quick_explainer().fit(X, y)
print(type(explainer.transform(X[:3])), type(explainer.explain(X[:3]).counterfactuals))
"""
    root = Path(__file__).parents[2]
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=root, text=True
    )
    assert output.index("polars") < output.index("pandas")


def test_named_categories_come_back():
    dtype = getattr(pl, "Categories", None) or pytest.skip("polars is too old")
    plans = pl.col("plan").cast(pl.Categorical(dtype("plans", "shop", pl.UInt8)))
    table, gappy = (pl.from_pandas(rows).with_columns(plans) for rows in (X, NEW))
    explainer = quick_explainer().fit(table, Y)
    imputer = explainer.generator_
    found = explainer.explain(gappy).counterfactuals
    for rows in (found, imputer.transform(gappy), imputer.sample(3)):
        assert rows.schema == table.schema


@pytest.mark.parametrize("text", [pa.string_view(), pa.large_string()])
def test_arrows_kinds_of_text_come_back(text):
    table = pa.Table.from_pandas(new_customers(120))
    table = table.set_column(3, "plan", table["plan"].cast(text))
    explainer = quick_explainer().fit(table, Y)
    imputer = explainer.generator_
    found = explainer.explain(table, top=5).counterfactuals
    for rows in (found, imputer.transform(table), imputer.sample(3)):
        assert rows.schema.types == table.schema.types


def test_a_string_view_inside_pandas_is_refused_by_name():
    plans = pd.arrays.ArrowExtensionArray(pa.array([*X["plan"]], pa.string_view()))
    with pytest.raises(TypeError, match=r"'plan'.*astype\('string'\)"):
        quick_imputer().fit(X.assign(plan=plans))


@pytest.mark.slow
@pytest.mark.parametrize("nothing", [float("nan"), None])
@pytest.mark.parametrize("name", ["plan", "owner", "debt"])
def test_a_blanked_column_is_filled_in_its_training_dtype(name, nothing):
    table = X.astype({"plan": "category"})
    explainer = quick_explainer(LGBMRegressor(verbose=-1, n_estimators=20)).fit(
        table, Y
    )
    blank = table[:5].assign(**{name: nothing})
    assert explainer.generator_.transform(blank).dtypes.equals(table.dtypes)
    assert value_of_measuring(explainer, blank)[name].notna().all()
    if name == "plan":
        assert explainer.explain(blank).counterfactuals[name].isna().all()
