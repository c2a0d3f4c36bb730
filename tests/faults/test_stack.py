"""The services of docker/compose.yaml, run natively with the same commands, environments and health checks."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
import sqlalchemy
import yaml
from commands import loans
from mlflow import MlflowClient
from services import PASSWORD, Service, free_port, postgres

ROOT = Path(__file__).parents[2]


def compose(**variables):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("install Docker Compose (only the client is needed)")
    command = [*program, "-f", ROOT / "docker/compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
    env = {key: os.environ[key] for key in ("PATH", "HOME")} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_compose_has_no_default_password_and_no_open_port():
    assert "POSTGRES_PASSWORD" in compose().stderr
    services = json.loads(compose(POSTGRES_PASSWORD=PASSWORD).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"example"}


class Stack:
    def __init__(self, folder, exits):
        self.folder, self.exits = folder, exits
        self.ports = {port: str(free_port()) for port in ("5432", "5000", "4200", "8080")}
        self.mlflow = MlflowClient(f"http://127.0.0.1:{self.ports['5000']}")
        dockerfile = (ROOT / "docker/Dockerfile").read_text()
        self.image_env = {key: value.strip('"') for key, value in re.findall(r"\b([A-Z_]{5,})=(\S+)", dockerfile)}
        (folder / "job").mkdir()

    def native(self, name, **variables):
        """The service with this machine's addresses and folders in place of the containers'."""
        service = json.loads(compose(POSTGRES_PASSWORD=PASSWORD, **variables).stdout)["services"][name]
        text = json.dumps(service | {"environment": self.image_env | service.get("environment", {})})
        text = re.sub(r"\b(postgres|mlflow|prefect):(?=\d)", "127.0.0.1:", text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(r'(?<=[:"])(5432|5000|4200|8080)\b', lambda port: self.ports[port[0]], text)
        (self.folder / name).mkdir(exist_ok=True)
        return json.loads(text.replace('"/state', f'"{self.folder / name}').replace('"/job', f'"{self.folder}/job'))

    def start(self, name, without=None, **variables):
        service = self.native(name, **variables)
        command = [word for word in service["command"] if word != without]
        env = service["environment"] | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}  # seconds; by default 10
        return self.exits.enter_context(Service(command, self.folder / f"{name}.log", env, cwd=self.folder))

    def healthy(self, name):
        _, program, *arguments = self.native(name)["healthcheck"]["test"]
        command = [sys.executable if program == "python" else self.programs / program, *arguments]
        return lambda: subprocess.run(command, capture_output=True).returncode == 0

    def prefect(self, path, **body):
        answer = requests.post(f"http://127.0.0.1:{self.ports['4200']}/api/{path}", json=body, timeout=60)
        answer.raise_for_status()
        return answer.json()

    def ended_runs(self, deployment):
        runs = self.prefect(
            "flow_runs/filter", deployments={"name": {"any_": [deployment]}}, sort="EXPECTED_START_TIME_ASC"
        )
        return [run for run in runs if run["state_type"] in ("COMPLETED", "FAILED", "CRASHED")]


def test_a_fresh_stack_reaches_a_champion_and_a_schedule_fires_on_changing_data(tmp_path):
    with ExitStack() as exits:
        stack = Stack(tmp_path, exits)
        stack.programs = exits.enter_context(postgres(stack.ports["5432"], ROOT / "docker/databases.sql"))
        assert stack.healthy("postgres")()
        servers = {name: stack.start(name) for name in ("mlflow", "prefect")}
        assert stack.start("example").process.wait() == 0
        for name, server in servers.items():
            server.until(stack.healthy(name), name)

        with stack.start("whybox") as whybox:
            whybox.until(stack.healthy("whybox"), "the runner")
            assert whybox.until(lambda: stack.ended_runs("demo"), "the first run")[0]["state_name"] == "Completed", (
                whybox.log.read_text()
            )
        assert int(stack.mlflow.get_registered_model("demo").aliases["champion"]) == 1

        url = f"postgresql+psycopg2://whybox:{PASSWORD}@127.0.0.1:{stack.ports['5432']}/postgres"
        database = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        loans(4000).to_sql("loans", database, index=False)
        source = {"query": "SELECT * FROM loans", "url_env": "WHYBOX_SOURCE_URL"}
        (tmp_path / "job/whybox.yaml").write_text(
            json.dumps({"name": "loans", "data": source, "target": "repaid", "models": ["linear"]})
        )
        # A sixth field of cron counts seconds.
        settings = {"WHYBOX_SOURCE_URL": url, "WHYBOX_CRON": "* * * * * */15", "WHYBOX_TIMEZONE": "Asia/Tokyo"}
        with stack.start("whybox", without="--now", **settings) as whybox:
            whybox.until(lambda: stack.mlflow.search_model_versions("name = 'loans'"), "the first firing")
            swapped = loans(4000, 1).replace({"plan": {"basic": "plus", "plus": "basic"}})
            swapped.to_sql("loans", database, index=False, if_exists="replace")
            whybox.until(lambda: len(stack.ended_runs("loans")) >= 2, "the second firing")
        first, second = stack.ended_runs("loans")[:2]
        assert [(run["state_name"], run["auto_scheduled"]) for run in (first, second)] == [
            ("Completed", True),
            ("AuditFailed", True),
        ]
        assert first["end_time"] <= second["start_time"]
        verdicts = {
            int(found.version): found.tags["whybox.verdict"]
            for found in stack.mlflow.search_model_versions("name = 'loans'")
        }
        assert verdicts == {1: "pass", 2: "fail"}
        assert int(stack.mlflow.get_registered_model("loans").aliases["champion"]) == 1

        def failures():
            return stack.prefect("events/filter", filter={"event": {"name": ["whybox.audit.failed"]}})["events"]

        assert servers["prefect"].until(failures, "the event")[0]["payload"]["version"] == 2
        summaries = json.dumps(stack.prefect("artifacts/filter"))
        assert f"http://127.0.0.1:{stack.ports['5000']}/#/experiments/" in summaries
        shown = json.dumps([stack.prefect(f"{kind}/filter") for kind in ("flow_runs", "logs", "deployments")])
        assert "Cross-validating" in shown
        artifacts = b"".join(file.read_bytes() for file in (tmp_path / "mlflow/artifacts").rglob("*") if file.is_file())
        assert PASSWORD not in shown + summaries + whybox.log.read_text() + artifacts.decode("latin-1")

        stack.prefect("work_pools/", name="whybox", type="process")
        shutil.copy(ROOT / "prefect.yaml", tmp_path)
        api = {"PREFECT_API_URL": f"http://127.0.0.1:{stack.ports['4200']}/api"}
        with Service(
            ["prefect", "--no-prompt", "deploy", "--all"], tmp_path / "deploy.log", api, cwd=tmp_path
        ) as deploy:
            assert deploy.process.wait() == 0, deploy.log.read_text()
        (deployed,) = stack.prefect("deployments/filter", deployments={"name": {"any_": ["retrain"]}})
        assert (
            deployed["parameters"]
            == yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"][0]["parameters"]
        )
