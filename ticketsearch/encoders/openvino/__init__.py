"""Conversion of sentence-transformers models to OpenVINO, and inference on the result."""
