"""Sphinx's settings."""

import skclue

project, release = "skclue", skclue.__version__
project_copyright = "the skclue developers"
extensions = ["sphinx.ext.autodoc", "numpydoc", "sphinx_gallery.gen_gallery"]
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

sphinx_gallery_conf = {
    "examples_dirs": "../examples/gallery",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}
