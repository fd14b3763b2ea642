"""Float ONNX models as integer graphs. `tessera.quantize` is the public way in."""
