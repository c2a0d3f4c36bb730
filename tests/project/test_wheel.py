import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = {"src/whybox": "whybox", "flows": "whybox/flows", "tasks": "whybox/tasks", "conf": "whybox/conf"}


@pytest.mark.slow
def test_the_wheel_holds_every_file_under_one_name_and_runs_the_demo(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder, installed in FOLDERS.items():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {
            f"{installed}/{file.relative_to(source / folder)}"
            for file in (source / folder).rglob("*")
            if file.is_file()
        }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(tmp_path / "site")

    (tmp_path / "work").mkdir()
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    demo = subprocess.run(
        [sys.executable, "-m", "whybox", "demo", "--json"],
        cwd=tmp_path / "work",
        env=env,
        capture_output=True,
        text=True,
    )
    assert demo.returncode == 0, demo.stderr
    summary = json.loads(demo.stdout)
    assert (summary["version"], len(summary["leaderboard"]), summary["beats_baseline"]) == (1, 7, True)
    assert [path.name for path in (tmp_path / "work").iterdir()] == [".whybox"]
    assert not [word for word in ("Warning", "WARNING", "INFO", "Traceback") if word in demo.stderr]
