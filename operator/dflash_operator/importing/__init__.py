"""Turns what already runs an engine into a DFlashDeployment. Nothing is run, and only the given text is read.

`kubernetes`, `compose` and `launches` read their formats into an `EngineCommand`, and `resource` converts that.
"""
