"""Generative models of a table: imputers, latent spaces and the ground truth."""

from ._ground_truth import GroundTruth
from ._imputer import Imputer, fit_to_values, fitted_autoencoder, joint_draws
from ._vae_imputer import VAEImputer
from ._vaeac_imputer import VAEACImputer

__all__ = [
    "GroundTruth",
    "Imputer",
    "VAEACImputer",
    "VAEImputer",
    "fit_to_values",
    "fitted_autoencoder",
    "joint_draws",
]
