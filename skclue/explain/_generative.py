"""What the explainers that own a generative model share."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch

from .._base import fitted_schema
from .._models import TrainingSet, unfreeze
from .._search import Generator
from .._table import Schema, Table, listing
from ..generative import Imputer, fitted_autoencoder
from . import _assembly as assembly
from ._base import Explainer


class GenerativeExplainer(Explainer):
    """Keeps counterfactuals plausible with an imputer, and works in its encoding."""

    generator: Any

    @abstractmethod
    def _default_generator(self, schema: Schema) -> Imputer:
        """Return what ``generator=None`` stands for."""

    def _parts(self) -> list[Any]:
        if not isinstance(unfreeze(self.generator), Imputer | None):
            raise TypeError(
                "generator must be a VAEImputer or a VAEACImputer; got "
                f"{self.generator!r}."
            )
        return [self.generator, self.estimator]

    def _fit_generator(self, table: Table, schema: Schema) -> Schema:
        generator = self.generator
        if generator is None:
            generator = self._default_generator(schema)
        generator = assembly.inherit(
            generator,
            self,
            table,
            schema.categorical,
            schema.image_shape,
            assembly.drops_outliers(self, self._parts()),
        )
        data = TrainingSet(table.native, None)
        self.generator_ = assembly.fit_once(generator, data, self.memory)

        theirs = fitted_schema(unfreeze(self.generator_))
        if (clashes := np.flatnonzero(schema.categorical != theirs.categorical)).size:
            names = listing(schema.names[j] for j in clashes)
            raise ValueError(
                f"The frozen generator reads {names} as numbers, but the explainer or "
                "its estimator as categories. Fit the generator with these in its "
                "categorical_features."
            )
        if theirs.image_shape != schema.image_shape:
            raise ValueError(
                f"The generator has image_shape={theirs.image_shape}, but the "
                f"explainer or its estimator has {schema.image_shape}. They must agree."
            )
        return schema.with_encoding_of(theirs)

    def _generator(self, device: torch.device) -> Generator:
        return fitted_autoencoder(unfreeze(self.generator_), device)
