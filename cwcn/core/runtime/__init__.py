"""Running a model: its networks on torch, ONNX Runtime or OpenVINO, loading, exporting and predicting."""
