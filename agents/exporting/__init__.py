"""An agent as an ONNX graph, from the environment's observation to its action."""
