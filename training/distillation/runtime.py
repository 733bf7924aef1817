"""ONNX Runtime, with its telemetry off."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when it is imported

import onnxruntime

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)

__all__ = ["onnxruntime"]
