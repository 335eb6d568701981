"""Pretrained sentence encoders, on ONNX Runtime."""
