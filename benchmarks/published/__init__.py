"""The scripts behind ``docs/benchmarks/published.rst``."""
