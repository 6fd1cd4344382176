"""The benchmarks: a script, or a folder of them, for each page of the manual."""
