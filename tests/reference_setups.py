"""The setups that `reference.json` describes, each built once. Every builder takes the `shared_data` folder.

What they return is shared between tests: copy a table or clone a model before changing it.
"""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler


@dataclass(frozen=True)
class Setup:
    """A fitted model with its training rows. `table` is the whole file, and every part keeps the file's index."""

    model: object
    X: pd.DataFrame
    y: pd.Series
    table: pd.DataFrame
    X_test: pd.DataFrame | None = None
    y_test: pd.Series | None = None


@cache
def _reference(folder):
    return json.loads((folder / "reference.json").read_text(encoding="utf-8"))


def figure(folder, name):
    """A figure's value (the published one where there is one) and its absolute tolerance."""
    (entry,) = [entry for entry in _reference(folder)["figures"] if entry["id"] == name]
    return entry["today"] if entry["published"] is None else entry["published"], entry["tolerance_abs"]


def assert_figure(folder, name, found):
    """`found` is a number, a list of numbers, or a dict or Series that has at least the figure's keys."""
    expected, tolerance = figure(folder, name)
    if isinstance(expected, dict):
        found = {key: found[key] for key in expected}
    assert found == pytest.approx(expected, abs=tolerance, rel=0), f"{name}: {found} is not {expected}"


def _scaled():
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler())


def _one_hot(sparse):
    return make_pipeline(
        SimpleImputer(strategy="constant", fill_value="missing"),
        OneHotEncoder(handle_unknown="ignore", sparse_output=sparse),
    )


def _words(text):
    return text.split()


HOUSE_NUMERIC = _words(
    """BedroomAbvGr KitchenAbvGr LotFrontage LotArea OverallQual OverallCond YearBuilt YearRemodAdd MasVnrArea
    BsmtFinSF1 BsmtFinSF2 BsmtUnfSF TotalBsmtSF 1stFlrSF 2ndFlrSF LowQualFinSF GrLivArea BsmtFullBath BsmtHalfBath
    FullBath HalfBath TotRmsAbvGrd Fireplaces GarageYrBlt GarageCars GarageArea WoodDeckSF OpenPorchSF EnclosedPorch
    3SsnPorch ScreenPorch PoolArea MiscVal YrSold"""
)
HOUSE_ORDINAL = {
    **dict.fromkeys(
        _words("ExterQual ExterCond BsmtQual BsmtCond HeatingQC KitchenQual FireplaceQu GarageQual GarageCond PoolQC"),
        _words("Po Fa TA Gd Ex"),
    ),
    "BsmtExposure": _words("NA No Mn Av Gd"),
    "BsmtFinType1": _words("NA Unf LwQ Rec BLQ ALQ GLQ"),
    "BsmtFinType2": _words("NA Unf LwQ Rec BLQ ALQ GLQ"),
    "Functional": _words("Sal Sev Maj2 Maj1 Mod Min2 Min1 Typ"),
    "Fence": _words("NA MnWw GdWo MnPrv GdPrv"),
}
HOUSE_CATEGORICAL = _words(
    """MSSubClass MSZoning Street Alley LotShape LandContour Utilities LotConfig LandSlope Neighborhood Condition1
    Condition2 BldgType HouseStyle RoofStyle RoofMatl Exterior1st Exterior2nd MasVnrType Foundation Heating CentralAir
    Electrical GarageType GarageFinish PavedDrive MiscFeature MoSold SaleType SaleCondition"""
)


@cache
def house(folder, none_is_a_category=False):
    """Ridge on house prices."""
    options = {"keep_default_na": False, "na_values": ["NA"]} if none_is_a_category else {}
    table = pd.read_csv(folder / "house_prices_train.csv", **options)
    X, X_test, y, y_test = train_test_split(
        table.drop(columns=["Id", "SalePrice"]), table["SalePrice"], test_size=0.10, random_state=123
    )
    ordinal = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OrdinalEncoder(categories=list(HOUSE_ORDINAL.values()))
    )
    encoder = ColumnTransformer(
        [
            ("numeric", _scaled(), HOUSE_NUMERIC),
            ("ordinal", ordinal, list(HOUSE_ORDINAL)),
            ("categorical", _one_hot(sparse=False), HOUSE_CATEGORICAL),
        ],
        verbose_feature_names_out=False,
    )
    return Setup(make_pipeline(encoder, Ridge(alpha=1)).fit(X, y), X, y, table, X_test, y_test)


ADULT_EDUCATION = _words(
    """Preschool 1st-4th 5th-6th 7th-8th 9th 10th 11th 12th HS-grad Prof-school Assoc-voc Assoc-acdm Some-college
    Bachelors Masters Doctorate"""
)


def adult_encoder(sparse=True):
    """The unfitted preprocessing of adult: 85 columns."""
    categorical = ["workclass", "marital.status", "occupation", "relationship", "native.country"]
    return ColumnTransformer(
        [
            ("numeric", _scaled(), ["age", "capital.gain", "capital.loss", "hours.per.week"]),
            ("ordinal", OrdinalEncoder(categories=[ADULT_EDUCATION]), ["education"]),
            ("binary", OrdinalEncoder(categories=[["Female", "Male"]]), ["sex"]),
            ("categorical", _one_hot(sparse), categorical),
        ],
        verbose_feature_names_out=False,
    )


@cache
def adult(folder):
    """The 11 raw columns of adult, with labels as in the file. It has no model: see `adult_model`."""
    table = pd.read_csv(folder / "adult.csv.gz", na_values="?")
    X, X_test, y, y_test = train_test_split(
        table.drop(columns=["income", "race", "education.num", "fnlwgt"]),
        table["income"],
        test_size=0.2,
        random_state=42,
    )
    return Setup(None, X, y, table, X_test, y_test)


def adult_model(folder, estimator, sparse=True):
    """`estimator` behind adult's preprocessing, fitted on the training rows."""
    return make_pipeline(adult_encoder(sparse), estimator).fit(adult(folder).X, adult(folder).y)


@cache
def adult_encoded(folder):
    """As `adult`, with the 85 dense encoded columns under their names."""
    raw = adult(folder)
    encoder = adult_encoder(sparse=False).set_output(transform="pandas").fit(raw.X)
    return Setup(None, encoder.transform(raw.X), raw.y, raw.table, encoder.transform(raw.X_test), raw.y_test)


MOVIES_SPLIT_FEATURES = _words(
    "review_year_0 release_year_0 age_sc length_minutes_sc total_reviews_sc word_count_sc genre"
)
MOVIES_ALL_FEATURES = _words("word_count age review_year release_year length_minutes children_in_home total_reviews")


def _movies_split(table, train, target):
    """Unpenalised, with Action/Adventure as the reference: OLS for `rating`, logistic for `rating_good`."""
    encoder = ColumnTransformer(
        [("genre", OneHotEncoder(drop="first", sparse_output=False), ["genre"])],
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    logistic = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    X, y = train[MOVIES_SPLIT_FEATURES], train[target]
    model = make_pipeline(encoder, LinearRegression() if target == "rating" else logistic).fit(X, y)
    test = table.drop(index=train.index)
    return Setup(model, X, y, table, test[MOVIES_SPLIT_FEATURES], test[target])


@cache
def movies_python_split(folder, target="rating"):
    table = pd.read_csv(folder / "movie_reviews.csv")
    return _movies_split(table, train_test_split(table, test_size=0.25, random_state=123)[0], target)


@cache
def movies_r_split(folder, target="rating"):
    table = pd.read_csv(folder / "movie_reviews.csv")
    return _movies_split(table, table.iloc[_reference(folder)["movies_r_split_train_rows"]], target)


@cache
def movies_all(folder, features=tuple(MOVIES_ALL_FEATURES)):
    """OLS on all 1000 rows."""
    table = pd.read_csv(folder / "movie_reviews.csv")
    X, y = table[list(features)], table["rating"]
    return Setup(LinearRegression().fit(X, y), X, y, table)


@cache
def happiness(folder):
    """OLS on all 112 rows, indexed by country."""
    table = pd.read_csv(folder / "world_happiness_2018.csv", index_col="country")
    features = _words(
        """log_gdp_per_capita healthy_life_expectancy_at_birth generosity freedom_to_make_life_choices
        confidence_in_national_government"""
    )
    X, y = table[features], table["happiness_score"]
    return Setup(LinearRegression().fit(X, y), X, y, table)


@cache
def fifa(folder, trees=100):
    """A forest on the 18 whole-number columns; y is True for the man of the match."""
    table = pd.read_csv(folder / "FIFA 2018 Statistics.csv")
    X, X_test, y, y_test = train_test_split(
        table.select_dtypes("int64"), table["Man of the Match"] == "Yes", random_state=1
    )
    return Setup(RandomForestClassifier(n_estimators=trees, random_state=0).fit(X, y), X, y, table, X_test, y_test)
