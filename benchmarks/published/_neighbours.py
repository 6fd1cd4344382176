"""A baseline for the benchmarks alone: the nearest confident training row."""

from dataclasses import dataclass

import numpy as np
import torch

from skclue.explain import Explainer

CONFIDENT_SHARE = 0.2


@dataclass
class Lookup:
    """Swaps a row for the nearest candidate, unless it is as confident as they are."""

    n_draws = 1

    candidates: np.ndarray
    limit: float

    def run(self, objective, batch):
        """Return the counterfactuals, and no trace."""
        rows, candidates = batch.rows, batch.rows.new_tensor(self.candidates)
        nearest = candidates[torch.cdist(rows, candidates, p=1).argmin(1)]
        is_unsure = objective.evaluate(rows, batch.positions).uncertainty > self.limit
        return nearest.where(batch.free & is_unsure[:, None], rows), None


class NeighbourExplainer(Explainer):
    """Explain complete rows by the most confident fifth of the training rows."""

    immutable = memory = n_jobs = integer_features = image_shape = random_state = None
    task, min_drop, categorical_features = "auto", 0.05, "from_dtype"
    device, verbose, error_costs, drop_outliers = "auto", False, None, True

    def __init__(self, estimator, *, uncertainty="total"):
        self.estimator = estimator
        self.uncertainty = uncertainty

    def _fit_search(self, table, schema):
        self._rows = schema.encode(schema.read(table))
        self._uncertainty = self.estimator_.predict_uncertainty(table.native)

    def _search_settings(self, schema):
        return None

    def _make_search(self, schema, device):
        amounts = getattr(self._uncertainty, self.uncertainty)
        limit = np.quantile(amounts, CONFIDENT_SHARE)
        unit = self.estimator_._uncertainty_unit
        return Lookup(self._rows[amounts <= limit], limit / unit)
