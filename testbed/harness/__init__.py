"""Drives the operator as a user does, for the tests, the benchmarks and the demo."""
