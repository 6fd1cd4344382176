"""Explain a model's uncertainty about the rows of any CSV file.

This is the ``skclue`` command::

    python examples/explain_csv.py credit.csv default --categorical SEX EDUCATION
"""

from skclue.__main__ import main

if __name__ == "__main__":
    main()
