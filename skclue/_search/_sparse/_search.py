"""Find a few plausible changes.

1. Start from confident training rows nearby.
2. Mask each start down to ever fewer changes.
3. Verify the best on what the search has not seen, and undo what does not pay.

All but the last see only a coarse objective. A row that finds nothing tries once more,
from more starts and from steps in latent space. Among many classes, it may end outside
its two leading ones only if that fails too. An image takes latent steps at once, and
polishes its best candidate with more.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar

import torch
from torch import Tensor

from .._batch import SearchBatch
from .._following import TieKeeper
from .._interfaces import Generator, Trace
from .._objective import Objective
from ._changes import ChangeStrategy, strategy_for
from ._exemplars import Exemplars
from ._generator import SinglePrecisionGenerator
from ._moves import (
    confident_neighbours,
    latent_steps,
    mask_in_stages,
)
from ._plausibility import Plausibility
from ._scoring import CandidateScorer, ScoredCandidates
from ._settings import Preferences
from ._verifying import verify


@dataclass(frozen=True)
class SparseSearch:
    """Returns the leads of a few changes that all pay, or else the row as it is."""

    point_name: ClassVar[str] = "latent"
    n_draws = 1

    generator: Generator
    #: The same, in single precision.
    single: Generator
    exemplars: Exemplars
    preferences: Preferences
    #: Of the rows being explained, once those are known.
    keeper: TieKeeper | None = None

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        strategy = strategy_for(batch.layout)
        first, *retries = (
            (replace(objective, goal=goal), each)
            for goal in objective.goal.in_order_of_preference()
            for each in (strategy, strategy.wider())
            if each is not None
        )
        scorer, (*path, found) = self._attempt(batch, *first)
        for retry in retries:
            if not len(left := (batch.sizes(found) == 0).all(1).nonzero()[:, 0]):
                break
            found[left] = self._attempt(batch[left], *retry)[1][-1]
        plain = replace(objective, goal=replace(objective.goal, usual=None))
        exact = replace(scorer, objective=plain)
        return found, partial(self._trace, exact, [*path, found])

    def _attempt(
        self, batch: SearchBatch, objective: Objective, strategy: ChangeStrategy
    ) -> tuple[CandidateScorer, list[Tensor]]:
        """Return a scorer, and the leads on the way from the rows to their answers."""
        scorer, *starts = self._begin(objective.coarse(), batch, strategy)
        pool = reduce(ScoredCandidates.joined, mask_in_stages(scorer, *starts))
        path = [batch.rows]
        for _ in range(scorer.settings.n_rounds):
            leads, rows, *_ = pool.best()
            pool = pool.joined(self._polish(scorer, leads, rows))
            path.append(leads)
        found = verify(replace(scorer, objective=objective.independent()), pool)
        return scorer, [*path, found]

    def _begin(
        self, coarse: Objective, batch: SearchBatch, strategy: ChangeStrategy
    ) -> tuple[CandidateScorer, Tensor, Tensor]:
        """Return a scorer for the rows, and the leads and rows to start from."""
        assert self.keeper is not None
        rows, exemplars, preferences = batch.rows, self.exemplars, self.preferences
        generator = SinglePrecisionGenerator(self.single, batch.layout)
        settings, squares = strategy.settings, exemplars.squared_distances(rows)
        own = exemplars.find_own(squares)
        scorer = CandidateScorer(
            coarse,
            batch,
            self.keeper,
            preferences,
            strategy,
            Plausibility(generator, exemplars, settings, preferences.radius, rows, own),
            coarse.goal.start.uncertainty[batch.positions],
        )
        outputs = confident_neighbours(
            coarse.goal, batch, exemplars, squares, preferences, settings
        )
        if lengths := settings.first_steps:
            slope = scorer.slope(rows[None])[1][0] * batch.free
            outputs = torch.cat(
                [outputs, latent_steps(generator, rows, slope, lengths)]
            )
        leads = batch.project(outputs)
        ends = outputs.clone()
        # A training row keeps the ties, but a row that cannot copy it whole may not.
        is_hindered = rows.isnan().any(1) | preferences.is_constrained | bool(lengths)
        if len(some := is_hindered.nonzero()[:, 0]):
            arguments = batch.layout, rows[some], batch.positions[some], leads[:, some]
            starts = scorer[some].trial(self.keeper.without_obstacles(*arguments))
            leads[:, some], ends[:, some] = starts.leads, starts.rows
        return scorer, leads, ends

    def _polish(
        self, scorer: CandidateScorer, best: Tensor, rows: Tensor
    ) -> ScoredCandidates:
        """Step in latent space, under the mask of the leads ``best`` of ``rows``."""
        batch, (slope,) = scorer.batch, scorer.slope(rows[None])[1]
        change, lengths = batch.change(best), scorer.settings.polishing_steps
        pull = (slope + self.preferences.weight * change.sign()) * (change != 0)
        steps = latent_steps(scorer.plausibility.generator, best, pull, lengths)
        trial = scorer.trial(batch.project(batch.keeping(steps, best)))
        return scorer(trial, scorer.evaluate(trial.rows))

    def _trace(self, scorer: CandidateScorer, path: list[Tensor]) -> Trace:
        trial = scorer.trial(torch.stack(path))
        evaluation = scorer.evaluate(trial.rows)
        codes = self.generator.encode(trial.rows)
        return Trace(codes, scorer(trial, evaluation).loss, evaluation.uncertainty)
