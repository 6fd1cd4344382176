"""Generative models of a table: imputers, latent spaces and the ground truth."""

# What is not in __all__ is for the rest of skclue, and may change.
from ._ground_truth import GroundTruth
from ._imputer import (
    Imputer as Imputer,
    fit_to_values as fit_to_values,
    fitted_autoencoder as fitted_autoencoder,
    joint_draws as joint_draws,
)
from ._vae_imputer import VAEImputer
from ._vaeac_imputer import VAEACImputer

__all__ = ["GroundTruth", "VAEACImputer", "VAEImputer"]
