"""Build script; the metadata is in ``setup.cfg``."""

from setuptools import setup

setup()
