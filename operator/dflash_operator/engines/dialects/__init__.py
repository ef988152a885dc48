"""Reads the command lines that people write for each engine: the reverse of `InferenceEngine.arguments`."""
