"""The scripts behind ``docs/benchmarks/networks.rst``."""
