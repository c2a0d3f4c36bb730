import socket
import sqlite3
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pandas as pd
import pytest

from whybox.core.errors import InputError
from whybox.data.ingest import SourceUnavailable, ingest
from whybox.data.settings import DataSettings
from whybox.system.secrets import redact


def load(data):
    return ingest(DataSettings(data=data, target="churn"))


def query(text="select * from customers"):
    return {"query": text, "url_env": "TEST_DATABASE"}


@pytest.fixture
def dead_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_folders_and_globs(customers, read, tmp_path):
    folder = tmp_path / "parts [1]"
    folder.mkdir()
    customers[:50].to_csv(folder / "a.csv", index=False)
    customers[50:].iloc[:, ::-1].to_parquet(folder / "b.parquet")
    (folder / "_SUCCESS").touch()
    (folder / "README.md").write_text("Notes")
    assert load(folder).fingerprint == read(customers).fingerprint
    assert len(load(tmp_path / "parts*" / "*.csv")) == 50
    customers.drop(columns="age").to_csv(folder / "c.csv", index=False)
    with pytest.raises(InputError, match=r"c\.csv.*'age'"):
        load(folder)


def test_partition_folders_become_a_column(customers, read, tmp_path):
    customers.to_parquet(tmp_path / "parts", partition_cols=["city"])
    assert load(tmp_path / "parts").fingerprint == read(customers).fingerprint


def test_what_is_absent_is_bad_input(tmp_path):
    for location, message in [("absent.csv", "does not exist"), ("*.csv", "no data files"), ("", "no data files")]:
        with pytest.raises(InputError, match=message):
            load(tmp_path / location)
    with pytest.raises(InputError, match="Cannot open"):
        load("nosuchscheme://bucket/data.csv")


def test_an_fsspec_url(customers, read):
    with fsspec.open("memory://bucket/data.parquet", "wb") as handle:
        customers.to_parquet(handle)
    assert load("memory://bucket").fingerprint == read(customers).fingerprint


def test_bad_data_in_object_storage_is_no_outage():
    fsspec.filesystem("memory").pipe("/other/short.csv", b"a,b,churn\n1,2,0\n1,2\n3,4,1\n")
    with pytest.raises(InputError, match=r"^In .*line 3 has only"):
        load("memory://other/short.csv")


def test_http_tells_an_absent_file_from_an_absent_server(customers, read, tmp_path, dead_port):
    expected = read(customers).fingerprint
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            dataset = load(f"http://ann:hunter2@127.0.0.1:{server.server_port}/data.csv?token=hunter2")
            with pytest.raises(InputError, match="does not exist"):
                load(f"http://127.0.0.1:{server.server_port}/absent.csv")
        finally:
            server.shutdown()
    assert dataset.fingerprint == expected
    assert "hunter2" not in dataset.source
    with pytest.raises(SourceUnavailable) as raised:
        load(f"http://ann:hunter2@127.0.0.1:{dead_port}/data.csv")
    assert "hunter2" not in str(raised.value)


def test_a_query(customers, read, tmp_path, monkeypatch):
    customers = customers.drop(columns="active")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        customers.to_sql("customers", connection, index=False)
    with pytest.raises(InputError, match="is not set"):
        load(query())
    monkeypatch.setenv("TEST_DATABASE", f"sqlite:///{tmp_path}/shop.db")
    dataset = load(query("select * from customers where city like '%' and zip != ':x'"))
    pd.testing.assert_frame_equal(dataset.X, read(customers).X)
    for text, message in [("select * from custmers", "custmers"), ("delete from customers", "SELECT")]:
        with pytest.raises(InputError, match=message):
            load(query(text))
    assert len(load(query())) == len(customers)


def test_a_database_that_is_down_may_come_back(monkeypatch, dead_port):
    monkeypatch.setenv("TEST_DATABASE", f"postgresql://ann:hunter2@127.0.0.1:{dead_port}/shop")
    with pytest.raises(SourceUnavailable) as raised:
        load(query())
    assert "hunter2" not in str(raised.value)
    monkeypatch.setenv("TEST_DATABASE", f"postgresql://ann:hun@ter2@127.0.0.1:{dead_port}/shop")
    with pytest.raises(InputError, match="percent-encoded") as refused:
        load(query())
    assert "ter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at postgresql://ann:p@ss/w:rd@db:5432/x failed", "at postgresql://ann:***@db:5432/x failed"),
        ("redis://:secret@cache", "redis://:***@cache"),
        ("https://ghp_abc@host/x", "https://***@host/x"),
        ("s3://b/k?X-Amz-Signature=abc&part=1", "s3://b/k?X-Amz-Signature=***&part=1"),
        ("host=db password='two words' port=1", "host=db password=*** port=1"),
        ('{"a":"http://u:pw@h","b":"x@y"}', '{"a":"http://u:***@h","b":"x@y"}'),
        ("models:/churn@champion at http://localhost:5000/#/models/churn@champion", None),
        ("sqlite:////home/ann@work/mlflow.db", None),
    ],
)
def test_redact(text, expected):
    assert redact(text) == (expected or text)
