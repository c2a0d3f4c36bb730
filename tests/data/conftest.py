import numpy as np
import pandas as pd
import pytest

from whybox.data.ingest import ingest
from whybox.data.settings import DataSettings


@pytest.fixture
def customers():
    random, rows = np.random.default_rng(0), 120
    return pd.DataFrame(
        {
            "customer_id": [f"C{number:04d}" for number in range(rows)],
            "signup": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 500, rows), "D"),
            "age": random.integers(18, 80, rows),
            "income": random.normal(45_000, 30_000, rows).round(2),
            "city": random.choice(["Zürich", "New York, NY", "O'Fallon"], rows),
            "zip": random.choice(["01234", "90210"], rows),
            "active": random.random(rows) < 0.5,
            "score": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows).round(2)),
            "churn": random.choice(["Yes", "No"], rows),
        }
    )


@pytest.fixture
def read(tmp_path):
    """Ingest a frame or a text by way of the file `data.csv`."""

    def read(content, trained=None, target="churn", **settings):
        path = tmp_path / "data.csv"
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return ingest(DataSettings(data=path, target=target, **settings), trained)

    return read


@pytest.fixture
def codes():
    return lambda *results: {finding.code for result in results for finding in result.findings}
