"""The VAE as a scikit-learn transformer."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from torch import Tensor

from .._base import TableEstimator
from .._parameters import check_count, check_option
from .._table import Layout, Schema
from .._training import chunk_rows, numpy_generator, resolve_device
from .._typing import Array, ColumnSpec, Seed, TableLike
from ._fitting import fit_vae
from ._layers import initial_weights, load_weights
from ._likelihood import RowLikelihood
from ._vae import VAE

_N_DRAWS = 64


class VAEImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):
    """Fill in missing cells with a variational autoencoder.

    It learns from incomplete rows with numeric and categorical columns. An array
    comes back as an array, and a DataFrame as the same kind of DataFrame with the
    same dtypes. It is also the generator whose latent space CLUE searches.

    Parameters
    ----------
    latent_dim : int or "auto", default="auto"
        The size of the latent space. ``"auto"`` is the number of columns, up to 32.
    decoder_variance : {"learned", "unit"}, default="learned"
        Whether the decoder learns the spread of each number. ``"unit"`` weighs all
        columns equally, as the original CLUE does, but imputes less well.
    n_steps : int or "auto", default="auto"
        Gradient steps. ``"auto"`` grows with the number of rows.
    width : int, default=128
        The width of the encoder and of the decoder.
    depth : int, default=2
        The number of residual layers in each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype.
    integer_features : "auto", None or array-like, default="auto"
        The columns whose new cells are rounded. ``"auto"`` picks those that were
        whole in training, and None turns rounding off.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        The seed. Global random generators are never used.

    Attributes
    ----------
    latent_dim_ : int
        The size of the latent space.
    n_steps_ : int
        The number of steps taken.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if these are all strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from skclue import VAEImputer
    >>> pets = pd.DataFrame({"kind": ["cat", "dog"] * 20, "kg": [4, 30] * 20})
    >>> imputer = VAEImputer(n_steps=300, random_state=0).fit(pets)
    >>> imputer.transform(pd.DataFrame({"kind": [None, "cat"], "kg": [29, 5]}))
      kind  kg
    0  dog  29
    1  cat   5
    """

    def __init__(
        self,
        *,
        latent_dim: int | str = "auto",
        decoder_variance: str = "learned",
        n_steps: int | str = "auto",
        width: int = 128,
        depth: int = 2,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.latent_dim = latent_dim
        self.decoder_variance = decoder_variance
        self.n_steps = n_steps
        self.width = width
        self.depth = depth
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: TableLike, y: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The training rows, unscaled. Categories and missing cells are welcome.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted imputer.
        """
        with self._fitting():
            device, rng = (
                resolve_device(self.device),
                numpy_generator(self.random_state),
            )
            check_option("decoder_variance", self.decoder_variance, ["learned", "unit"])
            schema, encoded = self._learn_table(X)
            self.latent_dim_ = check_count(
                "latent_dim", self.latent_dim, auto=min(self.n_features_in_, 32)
            )
            self.n_steps_ = check_count(
                "n_steps", self.n_steps, auto=int(np.clip(2 * len(encoded), 500, 4000))
            )
            self._architecture = {
                "width": check_count("width", self.width),
                "depth": check_count("depth", self.depth),
            }
            self._learns_variance = self.decoder_variance == "learned"

            vae = self._blank_vae(schema, device, torch.float32)
            load_weights(vae, initial_weights(vae, rng), device, torch.float32)
            rows = torch.tensor(encoded, device=device, dtype=torch.float32)
            fit_vae(vae, rows, self.n_steps_, rng, verbose=self.verbose)

            self._weights = {k: w.cpu().numpy() for k, w in vae.state_dict().items()}
            # Mirrored pairs cancel the sampling error of whatever is linear in them.
            half = rng.standard_normal((_N_DRAWS // 2, self.latent_dim_))
            self._noise = np.concatenate([half, -half])
        return self

    def transform(self, X: TableLike) -> TableLike:
        """Fill the gaps with expected numbers and most probable categories.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features)
            A copy in which all other cells are untouched, unseen categories too.
            New numbers lie within the training range. A column that was empty in
            training gets zeros if it is numeric, and otherwise stays empty.
        """
        schema, table, values = self._read_table(X)
        gaps = table.missing()
        if (incomplete := gaps.any(axis=1)).any():
            noise = self._noise
            expected = self._apply(
                lambda vae, rows: vae.fill_in(rows, rows.new_tensor(noise)),
                schema.encode(values[incomplete]),
                n_draws=len(noise),
            )
            values[incomplete] = schema.decode(expected)
        return schema.write(table, values, gaps & ~np.isnan(values))

    def encode(self, X: TableLike) -> Array:
        """Map rows to their mean latent codes.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows, which may have missing cells.

        Returns
        -------
        ndarray of shape (n_samples, latent_dim_)
            The codes.
        """
        schema, _, values = self._read_table(X)
        return self._apply(VAE.encode, schema.encode(values))

    def decode(self, Z: Any) -> TableLike:
        """Map latent codes to the rows that they stand for.

        Parameters
        ----------
        Z : array-like of shape (n_samples, latent_dim_)
            The codes.

        Returns
        -------
        array or DataFrame of shape (n_samples, n_features_in_)
            Complete rows within the training range, in the container and dtypes
            of the training table.
        """
        schema, latent = self._schema, check_array(Z, dtype=np.float64, input_name="Z")
        if latent.shape[1] != self.latent_dim_:
            raise ValueError(
                f"Z has {latent.shape[1]} columns, but the latent space has "
                f"{self.latent_dim_} dimensions."
            )
        return schema.build(schema.decode(self._apply(VAE.decode, latent)))

    def _blank_vae(
        self, schema: Schema, device: torch.device, dtype: torch.dtype
    ) -> VAE:
        likelihood = RowLikelihood(Layout(schema, device, dtype), self._learns_variance)
        return VAE(likelihood, self.latent_dim_, **self._architecture)

    def _vae(self, device: torch.device) -> VAE:
        """Rebuild the network, in double precision so that batching cannot matter."""
        vae = self._blank_vae(self._schema, device, torch.float64)
        load_weights(vae, self._weights, device, torch.float64)
        return vae.requires_grad_(False)

    def _apply(
        self, method: Callable[[VAE, Tensor], Tensor], matrix: Array, n_draws: int = 1
    ) -> Array:
        """Run a method of the network over a matrix, in chunks."""
        device = self._run_device
        vae = self._vae(device)
        widest = max(self._architecture["width"], 2 * vae.layout.width)
        rows = torch.tensor(np.ascontiguousarray(matrix), device=device)
        chunks = rows.split(chunk_rows(n_draws * widest, device))
        return torch.cat([method(vae, chunk) for chunk in chunks]).cpu().numpy()
