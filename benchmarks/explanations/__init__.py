"""The scripts behind ``docs/benchmarks/explanations.rst``."""
