"""The nodes that Graft refuses, where the target lets ONNX Runtime run them."""
