"""Float ONNX models through `tessera.quantize`, against ONNX Runtime."""
