"""Generative models of a table: imputers, and the latent spaces that CLUE searches."""

from ._imputer import VAEImputer

__all__ = ["VAEImputer"]
