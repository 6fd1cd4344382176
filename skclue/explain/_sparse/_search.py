"""Find a few plausible changes.

1. Start from confident training rows nearby, and from a step in latent space.
2. Mask each start down to ever fewer changes.
3. Polish the best: step in latent space under its mask, and edit single cells.
4. Undo what does not pay, and verify the rest. Failing that, try a simpler one.

All but the last see only a coarse surface.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

import torch
from torch import Tensor

from .._interfaces import Generator, Surface, Trace
from .._query import Query
from ._exemplars import Exemplars
from ._judge import Judge, Terms, Verdict
from ._moves import confident_neighbours, ever_fewer_changes, latent_steps, single_edits
from ._plausibility import Plausibility
from ._pruning import prune

# In latent space.
_FIRST_STEPS, _POLISHING_STEPS = (0.7,), (0.3, 0.8)
_N_ROUNDS = 3
# The most changes in each further attempt at a row whose best candidate failed.
_FALLBACKS = (3, 2, 1, 1)


@dataclass(frozen=True)
class SparseSearch:
    """Returns a row with a few changes that all pay, or else the row as it is."""

    point_name: ClassVar[str] = "latent"
    n_draws = 4

    generator: Generator
    exemplars: Exemplars
    terms: Terms

    def run(self, surface: Surface, query: Query) -> tuple[Tensor, Callable[[], Trace]]:
        rows, coarse = query.rows, surface.coarse()
        start, slope = coarse.around(rows, query.positions)(rows)
        plausibility = Plausibility.of(
            rows, self.generator, self.exemplars, self.terms.radius
        )
        judge = Judge(coarse, query, self.terms, plausibility, start.uncertainty)

        starts = torch.cat(
            [
                confident_neighbours(judge, self.exemplars),
                latent_steps(self.generator, judge, rows, slope, _FIRST_STEPS),
            ]
        )
        pool = reduce(Verdict.joined, ever_fewer_changes(judge, starts))
        path = [rows, pool.best()]
        moving = torch.arange(len(query), device=rows.device)
        for _ in range(_N_ROUNDS):
            if len(moving):
                more = self._polish(judge[moving], path[-1][moving], starts[:, moving])
                pool = pool.joined(more.placed(moving, rows))
            path.append(pool.best())
            # From the same place, another round would try the same candidates.
            moving = (path[-1] - path[-2]).nan_to_num().any(1).nonzero()[:, 0]

        exact = judge.on(surface)
        found = self._verify(judge, exact, pool)
        return found, partial(self._trace, exact, [*path, found])

    def _polish(self, judge: Judge, best: Tensor, donors: Tensor) -> Verdict:
        query, (slope,) = judge.query, judge.slope(best[None])[1]
        masked = query.change(best) != 0
        pull = (slope + self.terms.weight * query.change(best).sign()) * masked
        steps = latent_steps(self.generator, judge, best, pull, _POLISHING_STEPS)
        candidates = query.keeping(steps, best)
        if query.layout.image_shape is None:
            edits = single_edits(judge, best, slope, donors)
            candidates = torch.cat([candidates, edits])
        return judge(candidates, judge.read(candidates))

    def _verify(self, rough: Judge, exact: Judge, pool: Verdict) -> Tensor:
        """Return each row's best candidate that survives on the exact surface."""
        query = exact.query
        found, ranks = query.rows.clone(), pool.rank
        n_changes = (query.sizes(pool.candidates) > 0).sum(-1)
        pending = torch.arange(len(query), device=found.device)
        is_image = query.layout.image_shape is not None
        for most in (math.inf, *_FALLBACKS):
            is_too_long = n_changes > (math.inf if is_image else most)
            choice = ranks.masked_fill(is_too_long, torch.inf).argmin(0)[pending]
            ranks[choice, pending] = torch.inf
            # Most of what does not pay shows on the coarse surface, at far less cost.
            screened, _ = prune(rough[pending], pool.candidates[choice, pending])
            judge = exact[pending]
            pruned, reading = prune(judge, screened)
            accepted = judge(pruned, reading).accepted
            found[pending[accepted]] = pruned[accepted]
            if not len(pending := pending[~accepted]):
                break
        return found

    def _trace(self, judge: Judge, path: list[Tensor]) -> Trace:
        steps = torch.stack(path)
        reading = judge.read(steps)
        loss = judge(steps, reading).loss
        return Trace(self.generator.encode(steps), loss, reading.uncertainty)
