"""Other people's files: weights, photos and ONNX."""
