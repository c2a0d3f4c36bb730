"""A query cannot write, and only a failure that may pass is tried again."""

import sqlite3
from contextlib import closing

import psycopg2
import pytest
from services import PASSWORD, free_port, postgres

from whybox.core.errors import InputError
from whybox.data.files import SourceUnavailable
from whybox.data.reading import read_table
from whybox.data.request import Request
from whybox.data.settings import ReadSettings, SqlSource

TABLE = "create table t (n int); insert into t values (1), (2), (3);"
WRITES = [
    "drop table t",
    "/* tidy up */ DELETE from t returning n",
    "create table u as select * from t",
    "select 1; commit; drop table t",
]


def run(query):
    return read_table(SqlSource(query=query, url_env="TEST_DATABASE"), Request(ReadSettings(), ("n",)))


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    path = tmp_path / "my shop #1.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(TABLE)
    monkeypatch.setenv("TEST_DATABASE", f"sqlite:///{path}?timeout=0")
    return path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    statements, port = tmp_path_factory.mktemp("postgres") / "first.sql", free_port()
    statements.write_text(TABLE + "create sequence s;")
    with postgres(port, statements):
        yield f"postgresql://whybox:{PASSWORD}@127.0.0.1:{port}/postgres"


def test_a_query_cannot_change_sqlite(sqlite):
    before = sqlite.read_bytes()
    for query in [*WRITES, "with a as (select 1) delete from t returning n", "pragma journal_mode = wal"]:
        with pytest.raises(InputError, match=r"SELECT|readonly"):
            run(query)
    assert sqlite.read_bytes() == before
    assert run("-- drop nothing;\nselect n, ';' as mark from t; -- done")["n"].tolist() == ["1", "2", "3"]


def test_sqlite_is_tried_again_only_when_it_is_locked(sqlite):
    with pytest.raises(InputError, match="block_id"):
        run("select block_id from t")
    with closing(sqlite3.connect(sqlite)) as other:
        other.execute("begin exclusive")
        with pytest.raises(SourceUnavailable, match="locked"):
            run("select n from t")


def test_a_query_cannot_change_postgresql(server, monkeypatch):
    monkeypatch.setenv("TEST_DATABASE", server)
    for query in [*WRITES, "with d as (delete from t returning n) select * from d"]:
        with pytest.raises(InputError):
            run(query)
    with pytest.raises(InputError, match="read-only"):  # a rollback would not undo this
        run("select nextval('s')")
    assert run("select count(*) as n, bool_or(is_called) as moved from t, s").to_numpy().tolist() == [["3", "False"]]


def test_postgresql_is_tried_again_only_when_that_may_help(server, monkeypatch):
    monkeypatch.setenv("TEST_DATABASE", f"{server}?options=-c%20lock_timeout%3D10")
    with pytest.raises(InputError, match="block_id"):
        run("select block_id from t")
    with closing(psycopg2.connect(server)) as other:
        other.cursor().execute("lock table t")
        with pytest.raises(SourceUnavailable, match="lock timeout"):
            run("select n from t")


def test_postgresql_types_keep_their_values(server, monkeypatch):
    monkeypatch.setenv("TEST_DATABASE", server)
    table = run("select interval '1 day 90 seconds' a, time '01:00:30' b, 1.25::numeric c, 100000000000000000001 d")
    assert table.iloc[0].tolist() == [86_490, 3_630, 1.25, "100000000000000000001"]
