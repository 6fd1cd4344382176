"""Ways to propose candidates. All that they return is within the batch's limits."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._interfaces import Generator
from ._exemplars import Exemplars
from ._scoring import CandidateScorer, ScoredCandidates

# Above any cost that a useful neighbour can have.
_LAST_RESORT = 10.0


def confident_neighbours(scorer: CandidateScorer, exemplars: Exemplars) -> Tensor:
    """Return a few exemplars for each row, from the most confident to the nearest."""
    batch, uncertainty = scorer.batch, exemplars.uncertainty[:, None]
    settings = scorer.settings
    goal, locations = scorer.objective.goal, exemplars.locations[:, None]
    evaluation = goal.evaluate(uncertainty, locations, batch.positions)
    is_unsure = uncertainty > settings.neighbour_ceiling * scorer.start
    is_useless = is_unsure | (evaluation.miss > 0)
    cost = evaluation.cost / scorer.scales + _LAST_RESORT * is_useless
    squares = exemplars.squared_distances(batch.rows).T.clamp_min(0)
    lengths = (squares * batch.layout.n_columns).sqrt()
    price = scorer.preferences.weight * settings.move_spread * lengths
    chosen = []
    for pull in settings.neighbour_pulls:
        chosen.append((cost + pull * price).argmin(0))
        cost = cost.scatter(0, chosen[-1][None], torch.inf)
    return batch.project(exemplars.rows[torch.stack(chosen)])


def latent_steps(
    generator: Generator,
    scorer: CandidateScorer,
    rows: Tensor,
    slope: Tensor,
    lengths: Sequence[float],
) -> Tensor:
    """Step downhill in latent space, and move the rows as their decodings move.

    The reconstruction error cancels, so a step of no length changes nothing.
    """
    expectation = generator.layout.expectation
    codes = generator.encode(rows).requires_grad_()
    decoded = expectation(generator.decode(codes))
    (uphill,) = torch.autograd.grad(decoded, codes, slope * scorer.batch.free)
    steps = torch.stack([length * normalize(uphill) for length in lengths])
    moved = expectation(generator.decode(codes.detach() - steps))
    return scorer.batch.project(rows + moved - decoded.detach())


def ever_fewer_changes(
    scorer: CandidateScorer, candidates: Tensor
) -> Iterator[ScoredCandidates]:
    """Mask candidates down in stages, keeping the changes that seem to earn most."""
    batch, strategy = scorer.batch, scorer.strategy
    on_the_way = batch.between(batch.rows, candidates, scorer.settings.slope_position)
    _, slope = scorer.slope(on_the_way)
    sizes = sorted(strategy.mask_sizes(scorer.preferences.max_changes), reverse=True)
    for size in sizes:
        merits = strategy.pool(_merits(scorer, slope, batch.rows, candidates))
        merits = merits.masked_fill(batch.sizes(candidates) == 0, -torch.inf)
        kept = torch.zeros_like(merits, dtype=torch.bool)
        kept = kept.scatter(-1, merits.topk(size).indices, True)
        candidates = candidates.where(kept[..., batch.layout.owners], batch.rows)
        if size > sizes[-1]:
            evaluation, latest = scorer.slope(candidates)
            slope = (slope + latest) / 2
        else:
            evaluation = scorer.evaluate(candidates)
        yield scorer(candidates, evaluation)


def single_edits(
    scorer: CandidateScorer, best: Tensor, slope: Tensor, donors: Tensor
) -> Tensor:
    """Move one cell of ``best``: towards a donor's, or back towards the original."""
    batch, owners, settings = scorer.batch, scorer.batch.layout.owners, scorer.settings

    def at_leaders(scores: Tensor, most: int, cells: Tensor) -> Tensor:
        columns = scores.topk(min(most, scores.shape[-1])).indices.T
        return cells.where(owners == columns[..., None], best)

    merits, which = _merits(scorer, slope, best, donors).max(0)
    donated = donors.take_along_dim(which[None, :, owners], dim=0)[0]
    advance = batch.between(best, donated, settings.short_advance)
    retreat = batch.keeping(batch.between(batch.rows, best, settings.retreat), best)
    return torch.cat(
        [
            at_leaders(merits, settings.n_advances, donated),
            at_leaders(merits, settings.n_advances, advance),
            at_leaders(batch.sizes(best), settings.n_retreats, retreat),
        ]
    )


def _merits(scorer: CandidateScorer, slope: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Estimate the fall in the objective from moving each column alone."""
    batch = scorer.batch
    rise = batch.layout.sum_by_column(slope * (new - old).nan_to_num())
    return -rise - scorer.preferences.weight * (batch.sizes(new) - batch.sizes(old))
