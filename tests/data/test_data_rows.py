"""No row is lost, added or moved while reading: each is used, or counted in a finding, or refused with its line."""

import csv
import io
import json
import random
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from whybox.core.errors import InputError
from whybox.data import request as requests
from whybox.data.dataset import Column, Schema
from whybox.data.ingest import ingest
from whybox.data.reading import read_table, read_tables
from whybox.data.request import Request
from whybox.data.settings import DataSettings, ReadSettings
from whybox.data.streaming import stream_rows

NAMES = ["key", "amount", "note", "town", "label"]
NOTES = ["plain", "a, b; c", 'a 12" pipe', '"quoted"', "two\nlines", "1 Main St, Apt 4\n\nLeeds, UK", "O'Neil", ""]
SCHEMA = Schema(
    target="label",
    task="binary",
    id="key",
    features=("amount", "town"),
    columns={
        "key": Column(kind="id"),
        "amount": Column(kind="numeric"),
        "town": Column(kind="categorical", levels=("Bonn", "Köln")),
    },
)
LEFT_OUT = ("title_rows", "empty_rows", "repeated_header", "totals_row", "footer_rows", "rows_without_target")


def table_of(path, **options):
    return read_table(str(path), Request(ReadSettings(), ("label",), **options))


def streamed(path, schema=SCHEMA, chunk_rows=50):
    findings = []
    blocks = list(stream_rows(path, schema, chunk_rows=chunk_rows, findings=findings))
    return pd.concat(pd.concat([block.ids, block.X], axis=1) for block in blocks), findings


def counts(findings):
    found = Counter()
    for finding in findings:
        if finding.code in LEFT_OUT:
            found[finding.code] += finding.value
    return found


def lines_of(rows=300):
    towns, labels = ("Bonn", "Köln"), ("yes", "no", "no")
    return [",".join(NAMES), *(f"K{n},{n % 17}.25,n{n % 5},{towns[n % 2]},{labels[n % 3]}" for n in range(1, rows + 1))]


@pytest.fixture
def write(tmp_path):
    def write(lines, end="\n", name="rows.csv"):
        (tmp_path / name).write_text("\n".join(lines) + end, encoding="utf-8")
        return tmp_path / name

    return write


class Export:
    """A random file, and what must become of each of its rows."""

    def __init__(self, rng, folder, number):
        self.rng, self.kind = rng, rng.choice(["csv", "csv", "csv", "csv", "xlsx", "parquet", "jsonl"])
        self.path = folder / f"{number}.{self.kind}"
        self.rows, self.data, self.counts, self.bad_line = [], {}, Counter(), None
        written = self.kind in ("csv", "xlsx")
        for n in range(rng.randint(25, 130)):
            if n and rng.random() < 0.04:
                self.add([""] * 5, "empty_rows")
            if written and rng.random() < 0.02:
                self.add(NAMES, "repeated_header")
            label = "" if n > 9 and rng.random() < 0.03 else ("yes", "no")[n % 2]
            row = [f"K{number}x{n}", rng.randint(4, 400) / 4, rng.choice(NOTES), rng.choice(["Bonn", "Köln"]), label]
            self.data[len(self.rows)] = row
            self.add(row, None if label else "rows_without_target")
        if written and rng.random() < 0.4:
            total = sum(row[1] for row in self.data.values())
            self.add([rng.choice(["Total", ""]), total, "", "", ""], "totals_row")
        if written and rng.random() < 0.2:
            self.add([""] * 5, "empty_rows")
        self.counts["title_rows"] += written and rng.random() < 0.3
        self.write_text() if self.kind == "csv" else self.write_typed()

    def add(self, row, fate):
        self.rows.append(row)
        self.counts[fate] += bool(fate)

    def write_typed(self):
        frame = pd.DataFrame([[cell or None for cell in row] for row in self.rows], columns=NAMES)
        if self.kind == "parquet":
            frame.to_parquet(self.path, row_group_size=40)
        elif self.kind == "jsonl":
            frame.to_json(self.path, orient="records", lines=True)
        else:
            while frame.iloc[-1].isna().all():  # a sheet ends at its last value
                frame = frame.iloc[:-1]
                self.rows.pop()
                self.counts["empty_rows"] -= 1
            title = [["Sales by town", *[None] * 4]] * self.counts["title_rows"]
            pd.DataFrame([*title, NAMES, *frame.to_numpy().tolist()]).to_excel(self.path, header=False, index=False)

    def write_text(self):
        rng, separator = self.rng, self.rng.choice(",,;\t|")
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])

        def record(row):
            csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator="\n").writerow(row)
            return text.getvalue()

        records = [record(row) + "\n" * (rng.random() < 0.03) for row in self.rows]
        head = "Sales by town\n" * self.counts["title_rows"] + record(NAMES)
        if rng.random() < 0.25:
            first, second = sorted(rng.sample(sorted(self.data)[:-1], 2))
            self.bad_line = (head + "".join(records[:first])).count("\n") + 1
            fault = rng.choice(["short", "long", "open quote", "two quotes"])
            cells = {"short": ["K", "1.5"], "long": ["K", "1.5", "a", "Bonn", "no", "b"]}
            records[first] = separator.join(cells.get(fault, ["K", "1.5", '"big', "Bonn", "no"])) + "\n"
            if fault == "two quotes":
                records[second] = separator.join(["L", "2.5", '12"', "Bonn", "no"]) + "\n"
        text = head + "".join(records)
        text = text.removesuffix("\n") if rng.random() < 0.3 else text
        encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])
        self.path.write_text(text, encoding=encoding, newline=rng.choice(["\n", "\r\n"]))


@pytest.mark.parametrize("seed", range(40))
def test_every_row_is_accounted_for(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    exports = [Export(rng, tmp_path, number) for number in range(rng.choice([1, 1, 2]))]
    chunk_rows = rng.choice([7, 30, 1000, len(exports[0].rows) - 1])
    monkeypatch.setattr(requests.Request, "rows_per_block", lambda *_: chunk_rows)
    settings = DataSettings(data=tmp_path, target="label", id="key", drop=["note"])
    if bad := next((export for export in exports if export.bad_line), None):
        for read in (lambda: ingest(settings), lambda: streamed(tmp_path)):
            with pytest.raises(InputError, match=rf"{bad.path.name}.* line {bad.bad_line} "):
                read()
        return
    expected, start, left_out = {}, 0, Counter()
    for export in exports:
        expected |= {start + position: row for position, row in export.data.items()}
        start += len(export.rows)
        left_out += export.counts

    dataset = ingest(settings)
    used = zip(dataset.written["key"], dataset.X["amount"], dataset.written["note"].fillna(""), strict=True)
    assert sorted(used) == sorted(tuple(row[:3]) for row in expected.values() if row[4])
    assert counts(dataset.findings) == left_out
    assert len(dataset) + left_out.total() == start + left_out["title_rows"]

    rows, findings = streamed(tmp_path, chunk_rows=chunk_rows)
    assert list(rows.itertuples()) == [(position, row[0], row[1], row[3]) for position, row in expected.items()]
    del left_out["rows_without_target"]
    assert counts(findings) == left_out


@pytest.mark.parametrize(("first", "second"), [(150, 250), (150, 151), (1, 2), (1, 300), (299, 300), (0, 40)])
@pytest.mark.parametrize("column", [0, 2, 4])
def test_stray_quotes_are_refused_with_their_line(write, first, second, column):
    rows = [line.split(",") for line in lines_of()]
    rows[first][column], rows[second][column] = '"big', '12"'
    with pytest.raises(InputError, match=f"line {first + 1} has a stray"):
        table_of(write(map(",".join, rows)))


def test_a_stray_quote_that_the_next_cell_closes_is_refused(write):
    lines = lines_of()
    lines[200] = 'K200,1.5,"big,"New York, NY",no'
    with pytest.raises(InputError, match="line 201 has a stray"):
        table_of(write(lines))


def test_quotes_and_line_breaks_that_belong_to_a_value_are_kept(write):
    lines = lines_of()
    lines[150], lines[250] = 'K150,1.5,12",Bonn,no', 'K250,1.5,a "b" c,Bonn,no'
    assert table_of(write(lines))["note"][[149, 249]].tolist() == ['12"', 'a "b" c']
    # Each of these lines has as many commas as a row.
    reviews = [f"review {n}" if n % 9 else "Good, cheap\nfast, too\nthanks" for n in range(90)]
    frame = pd.DataFrame({"review": reviews, "label": ["pos", "neg"] * 45})
    assert table_of(write([frame.to_csv(index=False)]))["review"].tolist() == reviews


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["'90s", "dogs'"], ["'90s", "dogs'"]),
        (["C:\\dir\\", "plain"], ["C:\\dir\\", "plain"]),
        (["'a, b'", "'c'"], ["a, b", "c"]),
        (['"a \\"b\\", c"', "d\\,e"], ['a "b", c', "d,e"]),
    ],
)
def test_apostrophes_and_backslashes_have_a_meaning_only_where_the_rows_need_it(write, written, values):
    table = table_of(write(["key,note,label", *(f"K{n},{written[n % 2]},no" for n in range(60))]))
    assert table["note"].tolist() == values * 30


def test_short_rows_are_refused_with_their_line(write):
    lines = lines_of()
    short = [line.rpartition(",")[0] if number > 210 else line for number, line in enumerate(lines)]
    with pytest.raises(InputError, match="line 212 has only 4 of the header's 5 cells"):
        table_of(write(short))
    for kept in ("K3", "K300,11.25,n"):
        with pytest.raises(InputError, match="line 301 has only"):
            table_of(write([*lines[:-1], kept], end=""))
    assert len(table_of(write([lines[0] + ",,", *lines[1:]]))) == 300


def test_a_last_line_cut_in_its_label_is_refused(write):
    lines = lines_of()
    assert table_of(write(lines, end=""))["label"].iloc[-1] == "yes"
    with pytest.raises(InputError, match=r"line 301 seems cut off.*'ye'.*'yes'"):
        table_of(write([*lines[:-1], lines[-1][:-1]], end=""))
    for label, end in [("ye", "\n"), ("maybe", ""), ('"ye"', "")]:
        table = table_of(write([*lines[:-1], lines[-1][:-3] + label], end=end))
        assert table["label"].iloc[-1] == label.strip('"')


def test_a_cut_json_line_is_named(write):
    with pytest.raises(InputError, match="line 3 is not one JSON object"):
        table_of(write([json.dumps({"label": 1}), "", '{"label": "ye'], end="", name="rows.jsonl"))


def test_a_footer_is_counted(write):
    findings = []
    assert len(table_of(write([*lines_of(), "Total,9", "(300 rows)"]), findings=findings)) == 300
    assert counts(findings) == {"totals_row": 1, "footer_rows": 1}


def test_a_header_that_recurs_in_another_order_is_refused(write):
    lines = lines_of(60)
    lines[31:] = [",".join(line.split(",")[::-1]) for line in lines_of(30)]
    with pytest.raises(InputError, match="data row 31 repeats the header with its columns in another order"):
        table_of(write(lines))


@pytest.mark.parametrize("row", [3, 150])
def test_a_cell_of_140_kb_is_read(write, row):
    lines, long = lines_of(), "it's a word, " * 11_000
    lines[row] = f'K,1.5,"{long}",Bonn,'
    table = table_of(write(lines))
    assert (len(table), table["note"][row - 1]) == (300, long)


def test_labels_that_look_like_decimals_keep_their_spelling(write):
    versions = ["3.1", "3.10", "2.50"] * 60
    first = write(["version,size,label", *(f"{version},1.50,no" for version in versions)], name="a.csv")
    second = write(["version,size,label", "beta,2.5,no"], name="b.csv")
    both = write([first.read_text() + "beta,2.5,no"], name="both.txt")
    for table in (table_of(first.parent / "*.csv"), table_of(both, block_rows=50)):
        assert table["version"].tolist() == [*versions, "beta"]
        assert table["size"].tolist() == [1.5] * 180 + [2.5]
    train, _ = read_tables([str(first), str(second)], Request(ReadSettings(), ("label",)))
    assert train["version"].tolist() == versions
    column = Column(kind="categorical", levels=("2.50", "3.1", "3.10", "beta"))
    schema = Schema(target="label", task="binary", features=("version",), columns={"version": column})
    assert streamed(first, schema)[0]["version"].tolist() == versions


def test_positions_count_empty_rows_and_headers_across_blocks_and_files(write):
    header, *rows = lines_of(6)
    write([header, rows[0], ",,,,", rows[1], "", header, rows[2], ",,,,"], name="a.csv")
    path = write([header, ",,,,", *rows[3:]], name="b.csv")
    found, findings = streamed(path.parent, chunk_rows=2)
    assert found["key"].to_dict() == {0: "K1", 2: "K2", 4: "K3", 7: "K4", 8: "K5", 9: "K6"}
    assert counts(findings) == {"empty_rows": 3, "repeated_header": 1}


def test_streaming_sums_unseen_levels_and_names_a_column_without_values(write):
    columns = {
        "town": Column(kind="categorical", levels=("Bonn",)),
        "note": Column(kind="ordinal", levels=("low", "high")),
        "label": Column(kind="categorical", levels=("no", "yes")),
        "size": Column(kind="numeric"),
        "colour": Column(kind="categorical", levels=("red",)),
    }
    schema = Schema(target="y", task="binary", features=tuple(columns), columns=columns)
    header, *rows = lines_of()
    rows[-1] = rows[-1].replace("Bonn", "Ulm")
    found, findings = streamed(write([f"{header},size,colour", *(f"{row},,NA" for row in rows)]), schema)
    assert np.isnan(found["size"]).all()
    assert [(finding.code, finding.severity, *finding.features) for finding in findings] == [
        ("levels_not_in_training", "warning", "town"),
        ("levels_not_in_training", "warning", "note"),
        ("column_all_missing", "warning", "size"),
        ("column_all_missing", "warning", "colour"),
    ]
    assert re.search(r"\b151 .*'Köln'.*'Ulm'", findings[0].message)
    assert re.search(r"\b300 ", findings[1].message)


def test_headers_are_kept_as_pandas_reads_them(write):
    path, request = write(["id, age ,net  income,label", "a,1,2,no"]), Request(ReadSettings(), ("label",))
    assert list(read_table(str(path), request)) == ["id", "age", "net income", "label"]
    assert request.headers >= set(pd.read_csv(path))


def test_a_target_of_decimals_keeps_its_spelling(write):
    path = write(["size,label", *(f"{n % 7},{('3.1', '3.10')[n % 2]}" for n in range(120))])
    settings = DataSettings(data=path, target="label", columns={"label": "categorical"})
    assert set(ingest(settings).schema.class_names) == {"3.1", "3.10"}
    # Without that setting they are amounts, which three decimals do not make ambiguous.
    path = write(["size,label", *(f"{n % 7},{1 + n / 1000:.3f}" for n in range(120))])
    assert ingest(DataSettings(data=path, target="label")).y.max() == pytest.approx(1.119)
