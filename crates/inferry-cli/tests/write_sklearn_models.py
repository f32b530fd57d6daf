"""Writes `cases/sklearn`: scikit-learn pipelines, with the answers of ONNX Runtime.

Needs scikit-learn, skl2onnx and onnxruntime. Usage: write_sklearn_models.py [FOLDER]
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, preprocessing, svm
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

NOTE = "Exported by skl2onnx. The expected outputs are ONNX Runtime's."
TRAINING_ROWS = 36


def write(folder: Path, estimator: Any, x: Any, y: Any, zip_map: bool = False) -> None:
    """Fits `estimator` to the first rows, and records its answers to the others."""
    estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    options: dict[str, Any] = {"zipmap": zip_map} if is_classifier(estimator) else {}
    if isinstance(estimator, TfidfVectorizer):
        options["locale"] = "C.UTF-8"
    model = to_onnx(estimator, x[:1], folder.name, options=options or None).SerializeToString()
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model)
    rows = x[TRAINING_ROWS:].astype(object) if x.dtype.kind == "U" else x[TRAINING_ROWS:]
    (data / "input_0.pb").write_bytes(numpy_helper.from_array(rows, "X").SerializeToString())
    session = onnxruntime.InferenceSession(model)
    spec: dict[str, Any] = {"note": NOTE}
    for k, (port, value) in enumerate(zip(session.get_outputs(), session.run(None, {"X": rows}))):
        if isinstance(value, list):
            spec["maps"] = value
        else:
            tensor = numpy_helper.from_array(value, port.name)
            (data / f"output_{k}.pb").write_bytes(tensor.SerializeToString())
    (folder / "case.json").write_text(json.dumps(spec) + "\n")


def main() -> None:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "cases/sklearn"
    rng = np.random.default_rng(0)
    x = rng.normal(size=(48, 3)).astype(np.float32)
    real = x @ [1.0, -2.0, 0.5] + rng.normal(size=48)
    two = (real > 0) * 4 + 3
    three = np.array(["low", "mid", "top"])[np.digitize(real, [-1, 1])]
    gaps = np.where(rng.random(x.shape) < 0.2, np.float32("nan"), x)
    words = rng.choice(["red", "Green", "blue", "a", "sky"], size=(48, 3))
    small = {"n_estimators": 4, "max_depth": 2, "random_state": 0}
    logistic = linear_model.LogisticRegression
    for name, y in [("binary", two), ("multiclass", three)]:
        write(root / f"logistic-{name}", make_pipeline(preprocessing.StandardScaler(), logistic()), x, y)
        write(root / f"svc-{name}", svm.SVC(kernel="poly"), x, y)
        write(root / f"svc-probability-{name}", svm.SVC(probability=True, random_state=0), x, y)
        write(root / f"forest-{name}", ensemble.RandomForestClassifier(**small), x, y)
        write(root / f"boosting-{name}", ensemble.GradientBoostingClassifier(**small), x, y)
        write(root / f"zip-map-{name}", logistic(), x, y, zip_map=True)
    write(root / "svr", make_pipeline(preprocessing.Normalizer(), svm.SVR(kernel="sigmoid")), x, real)
    write(root / "imputed-linear", make_pipeline(impute.SimpleImputer(), linear_model.Ridge()), gaps, real)
    write(root / "boosting-regressor", ensemble.GradientBoostingRegressor(**small), x, real)
    write(root / "one-hot", preprocessing.OneHotEncoder(sparse_output=False), words, real)
    write(root / "ordinal", preprocessing.OrdinalEncoder(), words, real)
    texts = np.array([", ".join(row) for row in words])
    write(root / "tf-idf", TfidfVectorizer(ngram_range=(1, 2)), texts, real)


if __name__ == "__main__":
    main()
