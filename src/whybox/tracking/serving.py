"""The registered model. MLflow copies this file into it, and runs it where whybox is not installed."""

import json
import pickle
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

OUTPUTS = ("prediction", "probability")


class Served(PythonModel):
    """Takes raw rows as pandas reads them. `params={"output": "probability"}` gives a column per class."""

    def load_context(self, context: Any) -> None:
        folder = Path(context.artifacts["whybox"])
        self.about = json.loads((folder / "model.json").read_text("utf-8"))
        # Run, not imported: two versions in one process must each keep the code that they were trained with.
        self.clean = runpy.run_path(str(folder / "cleaning.py"))["clean"]
        encoder = runpy.run_path(str(folder / "encoding.py"))["Encoder"]
        self.encoder = encoder(self.about["encoding"]).restore(self.about["rules"])
        self.estimator = pickle.loads((folder / "estimator.pkl").read_bytes())

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        output = (params or {}).get("output", "prediction")
        classes = self.about["classes"]
        if output not in OUTPUTS[: 2 if classes else 1]:
            raise ValueError(f"`output` cannot be {output!r}. Use 'prediction', or 'probability' for a classifier.")
        encoded = self.encoder.transform(self.clean(model_input, self.about["columns"]))
        if not classes:
            return np.asarray(self.estimator.predict(encoded) if len(encoded) else [], float).ravel()
        chances = np.asarray(self.estimator.predict_proba(encoded) if len(encoded) else [], float)
        chances = chances.reshape(-1, len(classes))
        if output == "probability":
            return pd.DataFrame(chances, index=model_input.index, columns=self.about["class_names"])
        return pd.Series(classes).to_numpy()[chances.argmax(axis=1)]


set_model(Served())
