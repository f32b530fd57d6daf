"""The one helper of onnxruntime's transformer tools that optimum needs to run a model."""
