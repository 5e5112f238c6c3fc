"""The benchmarks of `hipkiln build` and `hipkiln cc`."""
