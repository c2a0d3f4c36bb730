"""An audit reads whatever a run reads, and keeps the champion's kinds where the data allows."""

import numpy as np
import pandas as pd
import pytest
from tables import ingest

from whybox.core.errors import InputError
from whybox.data.settings import DataSettings

ROWS = np.arange(120)
DAYS = pd.Timestamp("2024-01-10") + pd.to_timedelta(ROWS % 40, "D")
COLUMNS = {
    "amounts": list(ROWS * 1.5 + 0.25),
    "amounts and a word": ["unknown", *(ROWS[1:] * 1.5)],
    "amounts and many words": ["unknown"] * 60 + list(ROWS[60:] * 1.5),
    "few numbers": list(ROWS % 3),
    "few numbers and words": ["1", "2", "none given"] * 40,
    "money": [f"${row * 20:,}.50" for row in ROWS],
    "dates": list(DAYS.strftime("%d/%m/%Y")),
    "dates and a word": ["pending", *DAYS[1:].strftime("%m/%d/%Y")],
    "sizes": ["S", "M", "L"] * 40,
    "more sizes": ["S", "M", "L", "XL"] * 30,
    "flags": [True, False] * 60,
    "zeros and ones": [1, 0] * 60,
    "ids": [f"A{row}" for row in ROWS],
    "constant": ["same"] * 120,
    "empty": [None] * 120,
}


def table_with(role, content):
    table = pd.DataFrame({"x": ROWS % 7 / 2, "z": ROWS % 11 / 4, "y": ["no", "yes"] * 60})
    return table.assign(**{role: pd.Series(COLUMNS[content], dtype=object)})


@pytest.mark.parametrize("role", ["x", "y"])
def test_an_audit_accepts_whatever_a_run_accepts(role):
    settings, runs = DataSettings(target="y"), {}
    for content in COLUMNS:
        try:
            runs[content] = ingest(settings, table=table_with(role, content))
        except InputError:
            assert role == "y"
    assert len(runs) > 10
    for before, champion in runs.items():
        for content, run in runs.items():
            audited = ingest(settings, table=table_with(role, content), champion=champion.schema)
            assert len(audited) >= len(run)
            assert audited.features_for(champion.schema).shape == (len(audited), champion.X.shape[1])
            if content == before:
                assert (audited.schema, audited.fingerprint) == (run.schema, run.fingerprint)


def test_one_word_among_numbers_is_read_as_a_run_reads_it(codes):
    settings = DataSettings(target="y")
    champion = ingest(settings, table=table_with("x", "amounts")).schema
    audited = ingest(settings, table=table_with("x", "amounts and a word"), champion=champion)
    assert (audited.schema.columns["x"].kind, audited.schema.columns["x"].missing) == ("numeric", 1)
    assert "stray_values" in codes(audited)


def test_a_new_level_of_an_inherited_order_is_accepted():
    ordered = DataSettings(target="y", columns={"x": {"order": ["S", "M", "L"]}})
    champion = ingest(ordered, table=table_with("x", "sizes")).schema
    kinds = [
        ingest(DataSettings(target="y"), table=table_with("x", content), champion=champion).schema.columns["x"].kind
        for content in ("sizes", "more sizes")
    ]
    assert kinds == ["ordinal", "categorical"]


def test_an_id_stays_an_id_as_its_rows_pile_up():
    def table(rows):
        return pd.DataFrame({"user_id": np.arange(rows) % 40, "x": np.arange(rows) / 2, "y": np.arange(rows) % 3 == 0})

    champion = ingest(DataSettings(target="y"), table=table(400)).schema
    audited = ingest(DataSettings(target="y"), table=table(4000), champion=champion).schema
    assert (audited.features, audited.group) == (("x",), "user_id")


def test_the_digest_sees_every_column_and_no_row_order(customers, read):
    digest = read(customers, drop="city").source_digest
    assert read(customers[::-1], drop="city").source_digest == digest
    assert read(customers.assign(city=customers["city"][::-1].tolist()), drop="city").source_digest != digest
    assert read(pd.concat([customers, customers[:1].assign(churn=None)]), drop="city").source_digest != digest
