"""The demo's data and config: the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004)."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

CONFIG = Path(__file__).with_name("demo.yaml")
DATA = "diabetes.csv"
NAMES = {
    "bp": "blood pressure",
    "s1": "total cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s4": "cholesterol / HDL",
    "s5": "log triglycerides",
    "s6": "blood sugar",
    "target": "progression",
}


def write_data(folder: Path) -> None:
    from sklearn.datasets import load_diabetes

    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=NAMES)
    # Written aside, since another demo may be reading it.
    with TemporaryDirectory(dir=folder) as aside:
        table.to_csv(Path(aside, DATA), index=False)
        Path(aside, DATA).replace(folder / DATA)


if __name__ == "__main__":
    job = Path(sys.argv[1])
    if not (job / "whybox.yaml").exists():
        write_data(job)
        shutil.copy(CONFIG, job / "whybox.yaml")
