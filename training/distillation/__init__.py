"""Small classifiers from large ones, exported for transformers and for ONNX Runtime."""
