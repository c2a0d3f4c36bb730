"""A team's set-up on separate hosts, for tests/faults/test_cluster.py and benchmarks/cluster.py.

Each host is a network namespace. They share a bridge, which has no route to this machine or beyond it.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from services import Service

ADDRESSES = {"servers": "10.77.0.1", "flow": "10.77.0.2", "worker1": "10.77.0.11", "worker2": "10.77.0.12"}
SERVERS = ADDRESSES["servers"]
SCHEDULER = f"tcp://{SERVERS}:8786"
BUCKET = "s3://team"


def lacking():
    """What this machine needs to make the hosts, if anything."""
    if sys.platform != "linux" or os.geteuid():
        return "run as root on Linux, for network namespaces"
    if not shutil.which("ip"):
        return "install iproute2"
    return None if shutil.which("weed") else "install SeaweedFS (conda-forge: seaweedfs)"


@contextmanager
def team(folder):
    """S3, MLflow behind its login with its artifacts in S3, Prefect, and a Dask scheduler with two workers."""
    with ExitStack() as exits:
        hosts = Hosts(Path(folder), exits)
        hosts.connect()
        hosts.start_servers()
        yield hosts


class Hosts:
    def __init__(self, folder, exits):
        self.folder, self.exits, self.workers = folder, exits, {}
        self.own = folder / "flow"  # the flow's working folder, which the workers do not have
        self.own.mkdir()
        self.prefix = f"whybox-{secrets.token_hex(3)}-"
        self.secrets = {
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
            "MLFLOW_TRACKING_PASSWORD": secrets.token_hex(12),
        }
        kept = ("HOME", "LANG", "NUMBA_CACHE_DIR", "OMP_WAIT_POLICY", "TMPDIR")
        self.env = {
            **{name: os.environ[name] for name in kept if name in os.environ},
            **self.secrets,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "AWS_ENDPOINT_URL": f"http://{SERVERS}:8333",
            "AWS_ACCESS_KEY_ID": "whybox",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",  # so that it is whybox that outlasts an outage
            "MLFLOW_TRACKING_URI": f"http://{SERVERS}:5000",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "PREFECT_API_URL": f"http://{SERVERS}:4200/api",
            "PREFECT_HOME": str(folder / "prefect"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }

    def connect(self):
        for host in ADDRESSES:
            subprocess.run(["ip", "netns", "add", self.prefix + host], check=True)
            self.exits.callback(subprocess.run, ["ip", "netns", "delete", self.prefix + host], check=True)
            self._ip(host, "link set lo up")
        self._ip("servers", "link add eth0 type bridge")
        for host, address in ADDRESSES.items():
            if host != "servers":
                self._ip("servers", f"link add {host} type veth peer name eth0 netns {self.prefix}{host}")
                self._ip("servers", f"link set {host} master eth0 up")
            self._ip(host, f"address add {address}/24 dev eth0")
            self._ip(host, "link set eth0 up")

    def start_servers(self):
        keys = {"accessKey": "whybox", "secretKey": self.secrets["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "whybox", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self.folder / "volumes").mkdir()
        disks = self._serve(
            "seaweedfs", "weed server -ip=127.0.0.1 -dir=volumes -filer -volume.max=32 -master.telemetry=false"
        )
        tracking = self._serve(
            "mlflow",
            f"mlflow server --app-name basic-auth --host {SERVERS} --workers 1 --backend-store-uri sqlite:///mlflow.db "
            f"--no-serve-artifacts --default-artifact-root {BUCKET}/mlflow",
            MLFLOW_TRACKING_URI=None,
            MLFLOW_AUTH_ADMIN_PASSWORD=self.secrets["MLFLOW_TRACKING_PASSWORD"],
            MLFLOW_FLASK_SERVER_SECRET_KEY=secrets.token_hex(12),
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        prefect = self._serve("prefect", f"prefect server start --host {SERVERS} --no-ui")
        self._serve("scheduler", f"dask scheduler --host {SERVERS} --no-dashboard")
        self._await(disks, 8888, "127.0.0.1")
        self.start_s3()
        self.python(f"fsspec.filesystem('s3').mkdir({BUCKET!r})")
        self.start_workers("worker1", "worker2")
        self._await(tracking, 5000)
        self._await(prefect, 4200)

    def start_s3(self):
        self.s3 = self._serve("s3", f"weed s3 -filer=127.0.0.1:8888 -ip.bind={SERVERS} -config=s3.json")
        self._await(self.s3, 8333)

    def start_workers(self, *hosts):
        """They get the keys to S3, and none to MLflow."""
        hiding = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.own]
        for host in hosts:
            words = f"dask worker {SCHEDULER} --name {host} --nthreads 1 --no-nanny --no-dashboard"
            (log := self.folder / f"{host}.log").write_text("")
            self.workers[host] = self._service(host, [*hiding, *words.split()], log, MLFLOW_TRACKING_PASSWORD=None)
        for worker in map(self.workers.get, hosts):
            worker.until(lambda worker=worker: "Registered to" in worker.log.read_text(), "a worker")

    def whybox(self, *words):
        """The command, started on the flow's host."""
        command = self._on("flow", [sys.executable, "-m", "whybox", *words, "--json"])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, cwd=self.own, env=self.env, **pipes)
        self.exits.callback(process.kill)
        return process

    def python(self, code):
        """What the code prints on the flow's host, where `fsspec` reaches the bucket."""
        command = self._on("flow", [sys.executable, "-c", f"import fsspec\n{code}"])
        return subprocess.run(command, cwd=self.own, env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def upload(self, name):
        self.python(f"fsspec.filesystem('s3').put({name!r}, '{BUCKET}/{name}', recursive=True)")
        return f"{BUCKET}/{name}"

    def download(self, name):
        self.python(f"fsspec.filesystem('s3').get('{BUCKET}/{name}', {name!r}, recursive=True)")
        return self.own / name

    def traffic(self, host):
        """The bytes that the host has sent and received."""
        (link,) = json.loads(self._ip(host, "-json -statistics link show eth0"))
        return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]

    def _ip(self, host, words):
        return subprocess.run(
            ["ip", "-n", self.prefix + host, *words.split()], check=True, stdout=subprocess.PIPE
        ).stdout

    def _on(self, host, command):
        return ["ip", "netns", "exec", self.prefix + host, *map(str, command)]

    def _serve(self, name, words, **env):
        return self._service("servers", words.split(), self.folder / f"{name}.log", **env)

    def _service(self, host, command, log, **env):
        env = dict.fromkeys(os.environ) | self.env | env  # nothing of the developer's own keys and servers
        return self.exits.enter_context(Service(self._on(host, command), log, env, cwd=self.folder))

    def _await(self, service, port, address=SERVERS):
        probe = self._on("servers", ["bash", "-c", f": </dev/tcp/{address}/{port}"])
        service.until(lambda: subprocess.run(probe, capture_output=True).returncode == 0, f"port {port}")
