"""The scripts behind ``docs/benchmarks/speed.rst``."""
