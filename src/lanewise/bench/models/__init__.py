"""Whole models, measured beside the other libraries that run ONNX files."""
