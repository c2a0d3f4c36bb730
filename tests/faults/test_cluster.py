import pandas as pd
import pytest
from commands import QUICK, finish, loans, read_until
from hosts import BUCKET, SCHEDULER, SERVERS, lacking, team

MODEL, DASK = "models:/loans/1", ("--dask", SCHEDULER)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if lack := lacking():
        pytest.skip(lack)
    with team(tmp_path_factory.mktemp("team")) as hosts:
        loans(3000).to_parquet(hosts.own / "loans.parquet")
        (hosts.own / "rows").mkdir()
        for day in range(16):  # more rows than the monitor samples, in both kinds of partition
            rows = loans(2000, seed=1 + day).drop(columns="customer_id")
            rows.loc[::100, "plan"] = f"new {day % 3}"
            file = hosts.own / "rows" / f"{day:02}"
            rows.to_csv(f"{file}.csv", index=False) if day in (2, 9) else rows.to_parquet(f"{file}.parquet")
        hosts.upload("rows")
        finish(hosts.whybox("run", hosts.upload("loans.parquet"), *QUICK, *DASK))
        yield hosts


def test_workers_that_read_for_themselves_monitor_as_one_machine_does(hosts):
    runs = hosts.whybox("monitor", MODEL, "rows", *DASK), hosts.whybox("monitor", MODEL, f"{BUCKET}/rows", *DASK)
    local, cluster = (finish(run, status=None) for run in runs)
    assert "cannot see" in local.err
    assert "cannot see" not in cluster.err
    assert cluster.json["rows"] == 32_000
    assert cluster.json | {"run_id": "", "report": ""} == local.json | {"run_id": "", "report": ""}


def test_why_loses_nothing_to_a_killed_worker_and_an_outage_of_s3(hosts):
    others = (
        hosts.whybox("why", MODEL, "rows", "--out", "local.parquet"),
        hosts.whybox("why", MODEL, f"{BUCKET}/rows", "--out", "here/", *DASK),
    )
    local, refused = finish(others[0]), finish(others[1], status=2)
    assert "cannot see" in refused.json["error"]
    assert not (hosts.own / "here").exists()

    process = hosts.whybox("why", MODEL, f"{BUCKET}/rows", "--out", f"{BUCKET}/out/reasons", *DASK)
    read_until(process, "Partition 1 of 16")
    hosts.s3.kill()
    hosts.workers["worker1"].kill()
    survivor = hosts.workers["worker2"]
    survivor.until(lambda: "Cannot reach" in survivor.log.read_text(), "the outage to be felt")
    hosts.start_s3()
    assert finish(process).json | {"out": ""} == local.json | {"out": ""}
    out = hosts.download("out")
    assert [path.name for path in out.iterdir()] == ["reasons"]
    assert (out / "reasons" / "_SUCCESS").exists()
    pd.testing.assert_frame_equal(pd.read_parquet(out / "reasons"), pd.read_parquet(hosts.own / "local.parquet"))


def test_mlflow_asks_for_the_login_and_no_secret_is_stored_or_logged(hosts):
    address = f"http://{SERVERS}:5000/api/2.0/mlflow/registered-models/search"
    assert hosts.python(f"import requests; print(requests.get({address!r}).status_code)") == "401\n"
    artifacts = [path for path in hosts.download("mlflow").rglob("*") if path.is_file()]
    assert "report.html" in {path.name for path in artifacts}
    stores = [*hosts.folder.glob("mlflow.db*"), *hosts.folder.glob("prefect/prefect.db*")]
    for path in (*artifacts, *stores, *hosts.folder.glob("*.log")):
        assert not any(secret.encode() in path.read_bytes() for secret in hosts.secrets.values()), path
