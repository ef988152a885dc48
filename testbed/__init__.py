"""What the tests, the benchmarks and the demo run on: a local cluster, stand-ins and real engines."""
