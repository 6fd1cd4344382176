"""The scripts behind ``docs/benchmarks/next_steps.rst``."""
