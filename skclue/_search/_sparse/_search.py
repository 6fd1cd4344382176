"""Find a few plausible changes.

1. Start from confident training rows nearby, and from a step in latent space.
2. Mask each start down to ever fewer changes.
3. Polish the best: step in latent space under its mask, and edit single cells.
4. Undo what does not pay, and verify the rest. Failing that, try a simpler one.

All but the last see only a coarse objective.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

import torch
from torch import Tensor

from .._batch import SearchBatch
from .._interfaces import Generator, Trace
from .._objective import Objective
from ._changes import strategy_for
from ._exemplars import Exemplars
from ._moves import confident_neighbours, ever_fewer_changes, latent_steps, single_edits
from ._plausibility import Plausibility
from ._pruning import prune
from ._scoring import CandidateScorer, ScoredCandidates
from ._settings import Preferences


@dataclass(frozen=True)
class SparseSearch:
    """Returns a row with a few changes that all pay, or else the row as it is."""

    point_name: ClassVar[str] = "latent"
    n_draws = 4

    generator: Generator
    exemplars: Exemplars
    preferences: Preferences

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        rows, coarse = batch.rows, objective.coarse()
        start, slope = coarse.with_slopes(rows, batch.positions)(rows)
        strategy = strategy_for(batch.layout)
        settings = strategy.settings
        plausibility = Plausibility.of(
            rows, self.generator, self.exemplars, settings, self.preferences.radius
        )
        scorer = CandidateScorer(
            coarse, batch, self.preferences, strategy, plausibility, start.uncertainty
        )

        starts = torch.cat(
            [
                confident_neighbours(scorer, self.exemplars),
                latent_steps(self.generator, scorer, rows, slope, settings.first_steps),
            ]
        )
        pool = reduce(ScoredCandidates.joined, ever_fewer_changes(scorer, starts))
        path = [rows, pool.best()]
        moving = torch.arange(len(batch), device=rows.device)
        for _ in range(settings.n_rounds):
            if len(moving):
                more = self._polish(scorer[moving], path[-1][moving], starts[:, moving])
                pool = pool.joined(more.placed(moving, rows))
            path.append(pool.best())
            # From the same place, another round would try the same candidates.
            moving = (path[-1] - path[-2]).nan_to_num().any(1).nonzero()[:, 0]

        exact = scorer.on(objective)
        found = self._verify(scorer, exact, pool)
        return found, partial(self._trace, exact, [*path, found])

    def _polish(
        self, scorer: CandidateScorer, best: Tensor, donors: Tensor
    ) -> ScoredCandidates:
        batch, (slope,) = scorer.batch, scorer.slope(best[None])[1]
        masked = batch.change(best) != 0
        pull = (slope + self.preferences.weight * batch.change(best).sign()) * masked
        lengths = scorer.settings.polishing_steps
        steps = latent_steps(self.generator, scorer, best, pull, lengths)
        edits = single_edits(scorer, best, slope, donors)
        candidates = torch.cat([batch.keeping(steps, best), edits])
        return scorer(candidates, scorer.evaluate(candidates))

    def _verify(
        self, rough: CandidateScorer, exact: CandidateScorer, pool: ScoredCandidates
    ) -> Tensor:
        """Return each row's best candidate that survives on the exact objective."""
        found, is_found = self._try_in_turn([rough, exact], pool)
        if len(left := (~is_found).nonzero()[:, 0]):
            # The coarse objective misleads on these rows, so rank theirs without it.
            scorer, candidates = exact[left], pool.candidates[:, left]
            pool = scorer(candidates, scorer.evaluate(candidates))
            found[left] = self._try_in_turn([scorer], pool)[0]
        return found

    def _try_in_turn(
        self, scorers: list[CandidateScorer], pool: ScoredCandidates
    ) -> tuple[Tensor, Tensor]:
        """Prune ever simpler candidates by each scorer, until the last accepts one."""
        last = scorers[-1]
        found, ranks = last.batch.rows.clone(), pool.rank
        n_changes = (last.batch.sizes(pool.candidates) > 0).sum(-1)
        is_found = torch.zeros_like(last.start, dtype=torch.bool)
        for most in last.settings.attempts:
            if not len(pending := (~is_found).nonzero()[:, 0]):
                break
            choice = ranks.masked_fill(n_changes > most, torch.inf).argmin(0)[pending]
            ranks[choice, pending] = torch.inf
            pruned = pool.candidates[choice, pending]
            # Most of what does not pay shows on a coarse objective, at far less cost.
            for scorer in scorers:
                pruned, evaluation = prune(scorer[pending], pruned)
            is_found[pending] = accepted = last[pending](pruned, evaluation).accepted
            found[pending[accepted]] = pruned[accepted]
        return found, is_found

    def _trace(self, scorer: CandidateScorer, path: list[Tensor]) -> Trace:
        steps = torch.stack(path)
        evaluation = scorer.evaluate(steps)
        loss = scorer(steps, evaluation).loss
        return Trace(self.generator.encode(steps), loss, evaluation.uncertainty)
