"""The paper's four data sets, prepared as its authors prepare them."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

import mechinterp as mi
from mechinterp.evidence import NoDataError

NAME = "data.name"
TITLES = {
    "california": "California Housing",
    "diabetes": "Diabetes",
    "who": "WHO Life Expectancy",
    "student_teacher": "Student-Teacher",
}
HOW_TO_GET = {
    "california": "Add --config.data.california.download=true, or name your copy of "
    "cal_housing.data with --config.data.california.path=FILE.",
    "who": "Get 'Life Expectancy Data.csv' from kaggle.com/datasets/kumarajarshi/"
    "life-expectancy-who, and name it with --config.data.who.path=FILE.",
}

# The archive that scikit-learn fetches.
CALIFORNIA_URL = "https://ndownloader.figshare.com/files/5976036"
CALIFORNIA_SHA256 = "aaa5c9a6afe2225cc2aed2723682ae403280c4a3695a2ddda4ffb5d8215ea681"
_CALIFORNIA_MEMBER = "CaliforniaHousing/cal_housing.data"
_WHO_TARGET = "Life expectancy"
_WHO_UNUSED = ("Country", "Year", "Status", "Income composition of resources", _WHO_TARGET)


def data_config(seeds: int) -> ConfigDict:
    """A sweep over the four. A seed is one of the paper's repeats."""
    config = ConfigDict()
    config.data = {
        "name": "diabetes",
        "california": {"path": "", "download": False},
        "who": {"path": ""},
    }
    config.seeds, config.sweep = seeds, [{NAME: list(TITLES)}]
    return config


def describe(config: ConfigDict) -> str:
    rows, features = load(config.data).inputs.shape
    return f"{TITLES[config.data.name]}: {rows:,} rows of {features} features."


def load(data: ConfigDict) -> mi.analysis.Regression:
    if data.name not in TITLES:
        raise mi.UsageError(f"{NAME} must be one of {', '.join(TITLES)}; got {data.name!r}.")
    if data.name not in HOW_TO_GET:
        return diabetes() if data.name == "diabetes" else student_teacher()
    path = data[data.name].path
    if not path and data[data.name].get("download"):
        path = download_california()
    if not path:
        raise NoDataError(missing(data.name))
    return _cached(california if data.name == "california" else who, path, mi.file_stamp(path))


def missing(name: str) -> str:
    return f"{TITLES[name]} is left out. {HOW_TO_GET.get(name, '')}".strip()


@functools.lru_cache(4)
def _cached(
    read: Callable[[str], mi.analysis.Regression], path: str, _: int
) -> mi.analysis.Regression:
    return read(path)


@functools.cache
def diabetes() -> mi.analysis.Regression:
    """Efron et al. (2004). Columns are centred and of unit norm, and the target is raw."""
    from sklearn.datasets import load_diabetes

    return mi.analysis.Regression(*load_diabetes(return_X_y=True))


@functools.cache
def student_teacher() -> mi.analysis.Regression:
    """A noiseless linear teacher of 30 Gaussian inputs, of which the student sees 20."""
    generator = np.random.RandomState(0)  # whose stream NumPy never changes
    inputs = generator.standard_normal((1000, 30))
    return mi.analysis.Regression(inputs[:, :20], inputs @ generator.standard_normal(30))


def california(path: str) -> mi.analysis.Regression:
    """Pace and Barry (1997), with scikit-learn's eight features."""
    table = mi.read_table(path)
    values = table.frame.to_numpy()
    is_numeric = list(table.kinds.values()) == ["number"] * 9 and np.isfinite(values).all()
    if not (is_numeric and (values[:, 0] < -100).all() and (values[:, 6] > 0).all()):
        raise mi.UsageError(
            f"{path} is not cal_housing.data, which has nine complete columns of numbers from "
            "longitude to value. For any other table, use double_descent/table."
        )
    longitude, latitude, age, rooms, bedrooms, people, homes, income, value = values.T
    features = [income, age, rooms / homes, bedrooms / homes, people, people / homes]
    return mi.analysis.Regression(np.transpose([*features, latitude, longitude]), value / 1e5)


def who(path: str) -> mi.analysis.Regression:
    """Rows with any empty field are dropped, even a field that is not a feature."""
    table = mi.read_table(path)
    try:
        unused = [table.column(name) for name in _WHO_UNUSED]
        complete = table.frame.notna().all(axis=1)
        features = [table.numbers(name)[complete] for name in table.kinds if name not in unused]
        return mi.analysis.Regression(np.transpose(features), table.numbers(unused[-1])[complete])
    except mi.UsageError as error:
        raise mi.UsageError(f"{path} is not the WHO life expectancy table. {error}") from error


@functools.cache
def download_california() -> str:
    folder = mi.download(CALIFORNIA_URL, f"sha256:{CALIFORNIA_SHA256}", "cal_housing.tgz")
    return str(folder / _CALIFORNIA_MEMBER)
