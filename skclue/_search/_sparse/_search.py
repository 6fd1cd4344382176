"""Find a few plausible changes.

1. Start from confident training rows nearby, and from a step in latent space.
2. Mask each start down to ever fewer changes.
3. Polish the best: step in latent space under its mask, and edit single cells.
4. Verify the best few on what the search has not seen, and undo what does not pay.

All but the last see only a coarse objective. A row that finds nothing tries once more,
from more starts. Among many classes, it may end outside its two leading ones only if
that fails too.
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
    single_cell_edits,
)
from ._plausibility import Plausibility
from ._scoring import CandidateScorer, ScoredCandidates, Trial
from ._settings import Preferences
from ._verifying import verify


@dataclass(frozen=True)
class SparseSearch:
    """Returns the leads of a few changes that all pay, or else the row as it is."""

    point_name: ClassVar[str] = "latent"
    n_draws = 2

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
        scorer, starts = self._begin(objective.coarse(), batch, strategy)
        pool = reduce(ScoredCandidates.joined, mask_in_stages(scorer, starts))
        path = [batch.rows]
        for _ in range(scorer.settings.n_rounds):
            leads, rows, *_ = pool.best().take(0)
            pool = pool.joined(self._polish(scorer, leads, rows, starts.rows))
            path.append(leads)
        found = verify(replace(scorer, objective=objective.independent()), pool)
        return scorer, [*path, found]

    def _begin(
        self, coarse: Objective, batch: SearchBatch, strategy: ChangeStrategy
    ) -> tuple[CandidateScorer, Trial]:
        """Return a scorer for the rows, and the places to start from."""
        assert self.keeper is not None
        rows, generator = (
            batch.rows,
            SinglePrecisionGenerator(self.single, batch.layout),
        )
        settings, radius = strategy.settings, self.preferences.radius
        start, slope = coarse.with_slopes(rows, batch.positions)(rows)
        squares = self.exemplars.squared_distances(rows)
        exemplars, preferences = self.exemplars, self.preferences
        neighbours = confident_neighbours(
            coarse.goal, batch, exemplars, squares, preferences, settings
        )
        plausibility = Plausibility.of(
            rows, exemplars.find_own(squares), generator, exemplars, settings, radius
        )
        scorer = CandidateScorer(
            coarse,
            batch,
            self.keeper,
            preferences,
            strategy,
            plausibility,
            start.uncertainty,
        )
        steps = latent_steps(generator, rows, slope * batch.free, settings.first_steps)
        starts = scorer.trial(batch.project(torch.cat([neighbours, steps])))
        if not starts.is_possible.all():
            arguments = batch.layout, rows, batch.positions, starts.leads
            starts = scorer.trial(self.keeper.without_obstacles(*arguments))
        return scorer, starts

    def _polish(
        self, scorer: CandidateScorer, best: Tensor, rows: Tensor, donors: Tensor
    ) -> ScoredCandidates:
        """Vary the leads ``best``, which lead to ``rows``."""
        batch, (slope,) = scorer.batch, scorer.slope(rows[None])[1]
        edits = single_cell_edits(scorer, rows, slope, donors)
        # What followed in ``best`` or in a donor leads only where it is the edit.
        outputs = [edits.where(edits != rows, best)]
        outputs += [batch.rows.lerp(best, s)[None] for s in scorer.settings.retreats]
        if lengths := scorer.settings.polishing_steps:
            change = batch.change(best)
            pull = (slope + self.preferences.weight * change.sign()) * (change != 0)
            steps = latent_steps(scorer.plausibility.generator, best, pull, lengths)
            outputs.append(batch.keeping(steps, best))
        return scorer(scorer.trial(batch.project(torch.cat(outputs))))

    def _trace(self, scorer: CandidateScorer, path: list[Tensor]) -> Trace:
        trial = scorer.trial(torch.stack(path))
        evaluation = scorer.evaluate(trial.rows)
        codes = self.generator.encode(trial.rows)
        return Trace(codes, scorer(trial, evaluation).loss, evaluation.uncertainty)
