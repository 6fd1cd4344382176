"""The VAE as an imputer."""

from ._imputer import Imputer
from ._vae import VAE


class VAEImputer(Imputer):
    """Fill in missing cells with a variational autoencoder.

    It learns from incomplete rows with numeric and categorical columns. An array
    comes back as an array, and a DataFrame as the same kind of DataFrame with the
    same dtypes. It is also the generator whose latent space CLUE searches.

    Parameters
    ----------
    latent_dim : int or "auto", default="auto"
        The size of the latent space. ``"auto"`` is the number of columns, up to 32.
    decoder_variance : {"learned", "unit"} or float, default="learned"
        Whether the decoder learns the spread of each standardised number, or else
        their variance, which ``"unit"`` puts at 1. A fixed one weighs all columns
        equally, and a small one reconstructs rows closely, as the dense search needs.
        Both impute less well.
    two_level : bool, default=False
        Whether to learn the spread of the latent codes with a second VAE. That
        improves `sample` and `score_samples`, and does not change imputations.
    n_steps : int or "auto", default="auto"
        Gradient steps. ``"auto"`` goes on while that helps rows that are held out, up
        to 3,000 steps, and finishes on all rows.
    width : int or "auto", default="auto"
        The width of the encoder and of the decoder. ``"auto"`` is 128.
    depth : int, default=2
        The number of residual layers in each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype.
    integer_features : "auto", None or array-like, default="auto"
        The columns whose new cells are rounded. ``"auto"`` picks those that were
        whole in training, and None turns rounding off.
    image_shape : tuple of int, default=None
        ``(height, width)`` or ``(height, width, channels)``, if each row is a flattened
        image. Pixels then share one scale, and are Bernoulli variables.
    drop_outliers : bool, default=True
        Whether to treat as missing, with a warning, lone slips and codes such as -999.
    keep_impossible : bool, default=False
        Whether to leave missing the cells that cannot exist for their row, such as the
        age of a garage that a house lacks. By default every cell is filled.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show a progress bar, in a terminal or a notebook.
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
    feature_names_in_ : ndarray of shape (n_features,)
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

    _network_class = VAE
