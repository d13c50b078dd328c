"""Inference with a trained agent on raw observations, and its export to ONNX."""
