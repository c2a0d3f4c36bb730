"""Files as they come give the clean file's result, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from tables import ingest

from whybox.core.errors import InputError
from whybox.data import limits
from whybox.data.settings import DataSettings
from whybox.data.streaming import stream_rows


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def income_as(form):
    return lambda frame: csv(frame.assign(income=frame["income"].map(form)))


SPELLINGS = {
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "byte-order mark": lambda f: "\ufeff" + csv(f),
    "UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "big-endian UTF-16": lambda f: ("\ufeff" + csv(f)).encode("utf-16-be"),
    "no final line break": lambda f: csv(f).rstrip(),
    "short totals": lambda f: csv(f) + f"Total,,{f['age'].sum()}",
    "footer": lambda f: csv(f) + "\n(120 rows affected)\nExported on March 4, 2024\n",
    "end-of-file character": lambda f: csv(f) + "\x1a",
    "carriage returns": lambda f: csv(f, lineterminator="\r"),
    "spaces": lambda f: csv(f.assign(city=" " + f["city"] + "  ").rename(columns=" {} ".format)),
    "upper-case header": lambda f: csv(f.rename(columns=str.upper)),
    "empty rows and columns": lambda f: csv(f).replace("\n", ",,\n,,,\n\n"),
    "question marks": lambda f: csv(f, na_rep="?"),
    "day first": lambda f: csv(f, date_format="%d/%m/%Y"),
    "month first": lambda f: csv(f, date_format="%m/%d/%y"),
    "month names": lambda f: csv(f, date_format="%b %d, %Y"),
    "dates with a time": lambda f: csv(f, date_format="%d.%m.%Y %H:%M"),
    "compact dates": lambda f: csv(f, date_format="%Y%m%d"),
    "title": lambda f: "Customers; exported, in March\n\n" + csv(f),
    "totals": lambda f: csv(f) + f"Total,,{f['age'].sum()},,,,,,Yes\n",
    "header twice": lambda f: csv(f[:50]) + csv(f[50:]),
    "thousands": income_as("{:,.2f}".format),
    "currency": income_as("${:,.2f}".format),
    "unit": income_as("{} kg".format),
    "trailing minus": income_as(lambda value: f"{-value}-" if value < 0 else value),
    "separate accents": lambda f: csv(f).replace("ü", "u\u0308"),
    "other order": lambda f: csv(f.iloc[::-1, ::-1]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_gives_the_clean_result(customers, read, spelling):
    clean, other = read(customers), read(SPELLINGS[spelling](customers))
    assert other.fingerprint == clean.fingerprint
    expected = clean.X
    pd.testing.assert_frame_equal(other.X.rename(columns=str.lower)[expected.columns], expected)
    pd.testing.assert_frame_equal(other.features_for(clean.schema), expected)


def test_the_clean_result_is_the_table(customers, read):
    table = read(customers).table().astype({"customer_id": "str"}).sort_values("customer_id", ignore_index=True)
    for name in ("signup", "age", "income", "score"):
        np.testing.assert_array_equal(table[name], customers[name])
    for name in ("city", "zip", "active", "churn"):
        assert table[name].tolist() == customers[name].astype(str).tolist()


@pytest.mark.parametrize("spelling", ["semicolons and decimal commas", "day first", "upper-case header", "totals"])
def test_a_version_reads_another_spelling(customers, read, tmp_path, spelling):
    clean = read(customers)
    pd.testing.assert_frame_equal(read(SPELLINGS[spelling](customers), clean.schema).X, clean.X)
    blocks = list(stream_rows(tmp_path / "data.csv", clean.schema, chunk_rows=50))
    assert pd.concat(block.ids for block in blocks)["customer_id"].tolist() == customers["customer_id"].tolist()
    features = pd.concat(block.X for block in blocks)
    np.testing.assert_array_equal(features["income"], customers["income"])
    np.testing.assert_array_equal(features["signup"], customers["signup"])


WRITERS = {
    "parquet": lambda f, path: f.set_index("customer_id").astype({"city": "category"}).to_parquet(path),
    "feather": lambda f, path: f.convert_dtypes().to_feather(path),
    "xlsx": lambda f, path: f.to_excel(path, index=False, startrow=2, startcol=1),
    "jsonl": lambda f, path: f.to_json(path, orient="records", lines=True, date_format="iso"),
    "tsv.gz": lambda f, path: f.to_csv(path, sep="\t", index=False),
    "tar.gz": lambda f, path: f.to_csv(path, index=False),
    "csv.zip": lambda f, path: f.to_csv(path),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_every_format_gives_the_same_data(customers, read, tmp_path, extension):
    path = tmp_path / f"other.{extension}"
    WRITERS[extension](customers, path)
    other, clean = ingest(DataSettings(data=path, target="churn")), read(customers)
    pd.testing.assert_frame_equal(other.X, clean.X)
    assert other.fingerprint == clean.fingerprint
    assert sum(len(block.X) for block in stream_rows(path, clean.schema, chunk_rows=50)) == len(customers)


def test_a_frame_in_memory_gives_the_same_data(customers, read):
    table = customers.convert_dtypes().astype({"zip": object, "city": "category"}).set_axis([7] * len(customers))
    assert ingest(DataSettings(target="churn"), table=table).fingerprint == read(customers).fingerprint


def test_the_sheet_with_the_target_is_read(customers, tmp_path, codes):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Read me"]}).to_excel(book, sheet_name="Notes")
        customers.to_excel(book, sheet_name="Rows", index=False)
    dataset = ingest(DataSettings(data=tmp_path / "book.xlsx", target="churn"))
    assert len(dataset) == len(customers)
    assert "several_sheets" in codes(dataset)
    with pytest.raises(InputError, match="Did you mean 'Rows'"):
        ingest(DataSettings(data=tmp_path / "book.xlsx", target="churn", read={"sheet": "Row"}))


def test_numbers_beside_text_in_excel_prove_no_decimal_mark(tmp_path):
    pd.DataFrame({"visits": [877, "4.391", "1.360"], "churn": [0, 1, 0]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match=r"read\.thousands"):
        ingest(DataSettings(data=tmp_path / "a.xlsx", target="churn"))
    dataset = ingest(DataSettings(data=tmp_path / "a.xlsx", target="churn", read={"thousands": "."}))
    assert sorted(dataset.X["visits"]) == [877, 1360, 4391]


def test_each_refusal_names_the_setting_that_fixes_it(customers, read):
    customers["signup"] = pd.to_datetime([f"2023-{1 + row % 12}-{1 + row % 7}" for row in range(len(customers))])
    customers["visits"] = 1000 + 37 * (np.arange(len(customers)) % 50)
    names, clean = list(customers), read(customers).fingerprint
    grouped = customers.assign(visits=customers["visits"].map("{:,}".format).str.replace(",", "."))
    in_commas = customers["income"].astype(str).str.replace(".", ",")
    cases = [
        (csv(customers).encode("cp1252"), "read.encoding", {"read": {"encoding": "cp1252"}}),
        (csv(customers, header=False), "read.names", {"read": {"names": names}}),
        (csv(customers).replace("zip", "age", 1), "read.names", {"read": {"names": names, "header_row": 1}}),
        (csv(customers, sep="~", quoting=1), "read.separator", {"read": {"separator": "~"}}),
        (csv(grouped, sep=";", decimal=","), "read.thousands", {"read": {"thousands": "."}}),
        (csv(grouped.assign(income=in_commas), sep=";"), "read.thousands", {"read": {"thousands": "."}}),
        (
            csv(customers, date_format="%d/%m/%Y"),
            "columns.signup.date_format",
            {"columns": {"signup": {"date_format": "%d/%m/%Y"}}},
        ),
    ]
    for content, setting, remedy in cases:
        with pytest.raises(InputError, match=setting):
            read(content)
        assert read(content, **remedy).fingerprint == clean, setting


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,churn\n", "no rows"),
        ("a,churn\n1,\n2,\n", "empty in every row"),
        ("a,chrun\n1,0\n", "Did you mean 'chrun'"),
        ("a,churn\n1,0\n2,1,5\n", "more cells"),
        ("a,churn\n" + "1,0\n" * 200 + "2,1,5,6\n", "line 202 has more cells"),
        ('a,churn\n1,0\n"2,1\n', "line 3 has a stray"),
        ("a,churn\n" + "".join(f"{n} {'kg' if n % 2 else 'lb'},{n % 2}\n" for n in range(30)), "several units"),
        ("a,churn\n13/01/2020,0\n01/13/2020,1\n", "no one format"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_get_a_message(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("extension", ["csv.gz", "parquet", "feather", "xlsx", "jsonl", "csv.zip"])
def test_a_file_that_is_cut_short_gets_a_message(customers, tmp_path, extension):
    path = tmp_path / f"cut.{extension}"
    path.write_bytes(gzip.compress(csv(customers).encode())[:-40])
    with pytest.raises(InputError, match=r"cut\."):
        ingest(DataSettings(data=path, target="churn"))


def test_a_table_with_too_many_columns_is_refused(customers, read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_COLUMNS", 5)
    with pytest.raises(InputError, match="limit"):
        read(customers)


def test_streaming_names_an_absent_column_and_a_word(customers, read, tmp_path):
    schema, path = read(customers).schema, tmp_path / "rows.csv"
    for rows, message in [(customers.drop(columns="age"), "no column 'age'"), (customers.assign(age="old"), "'old'")]:
        rows.to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            list(stream_rows(path, schema))
