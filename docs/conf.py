"""Sphinx's settings."""

import skclue

project, release = "skclue", skclue.__version__
project_copyright = "the skclue developers"
extensions = ["sphinx.ext.autodoc", "numpydoc"]
default_role = "literal"
html_theme = "furo"

# scikit-learn's own methods are documented there, and refer to its pages.
_THEIRS = "BaseEstimator _MetadataRequester _SetOutputMixin TransformerMixin"
_THEIRS += " ClassifierMixin RegressorMixin ClusterMixin OneToOneFeatureMixin"
autodoc_default_options = {
    "members": True,
    "inherited-members": _THEIRS.replace(" ", ","),
    "exclude-members": ",".join(
        f"set_{method}_request" for method in ("fit", "predict", "score")
    ),
}
autodoc_typehints = "none"
numpydoc_show_class_members = False
