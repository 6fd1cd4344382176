"""The scripts behind ``docs/benchmarks/dependence.rst``."""
