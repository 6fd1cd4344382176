"""Ways to propose candidates."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._batch import SearchBatch
from .._objective import Goal
from ._exemplars import Exemplars
from ._generator import SinglePrecisionGenerator
from ._scoring import CandidateScorer, ScoredCandidates, ordered
from ._settings import Preferences, SparseSettings

# Above any cost that a useful neighbour can have.
_LAST_RESORT = 10.0
# In standard deviations. Moves on this grid show none of single precision's last bits.
_GRAIN = 2**-7


def confident_neighbours(
    goal: Goal,
    batch: SearchBatch,
    exemplars: Exemplars,
    squares: Tensor,
    preferences: Preferences,
    settings: SparseSettings,
) -> Tensor:
    """Return a few exemplars for each row, from the most confident to the nearest."""
    at = batch.positions[:, None]
    evaluation = goal.evaluate(exemplars.outputs, at)
    shares = evaluation.uncertainty / goal.start.uncertainty[at]
    # A row may be an exemplar itself, whose share is 1 but for rounding.
    is_useless = (shares > 1 - preferences.min_drop - 1e-9) | (evaluation.shortfall > 0)
    cost = evaluation.cost / goal.scales[at]
    cost.add_(is_useless, alpha=_LAST_RESORT)
    lengths = squares.clamp_min(0).sqrt_()
    weight = max(preferences.weight, settings.least_lambda / batch.layout.n_columns)
    price = weight * settings.move_spread * batch.layout.n_columns**0.5
    chosen = []
    for pull in settings.neighbour_pulls:
        priced = cost.add(lengths, alpha=pull * price)
        if preferences.is_constrained:
            # An exemplar may owe its confidence to cells that the row cannot copy.
            n_choices = min(settings.n_choices, len(exemplars.rows))
            priced, some = priced.topk(n_choices, largest=False)
            rows = exemplars.rows[some.T]
            lost = (batch.project(rows) - rows).nan_to_num().norm(dim=-1).T
            best = priced.add(lost, alpha=settings.blocked_price).argmin(
                1, keepdim=True
            )
            chosen.append(some.gather(1, best))
        else:
            chosen.append(priced.min(1, keepdim=True).indices)
        cost.scatter_(1, chosen[-1], torch.inf)
    return exemplars.rows[torch.cat(chosen, dim=1).T]


def latent_steps(
    generator: SinglePrecisionGenerator,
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
    # Given as grad_outputs, the slope would have torch import sympy, for a second.
    (uphill,) = torch.autograd.grad((decoded * slope).sum(), codes)
    steps = torch.stack([length * normalize(uphill) for length in lengths])
    moves = expectation(generator.decode(codes.detach() - steps)) - decoded.detach()
    return rows + (moves / _GRAIN).round() * _GRAIN


def mask_in_stages(
    scorer: CandidateScorer, leads: Tensor, rows: Tensor
) -> Iterator[ScoredCandidates]:
    """Mask candidates down in stages, keeping the changes that seem to earn most."""
    batch, strategy = scorer.batch, scorer.strategy
    _, slope = scorer.slope(batch.rows.lerp(rows, scorer.settings.slope_position))
    stages = strategy.mask_stages(scorer.preferences.max_changes)
    for sizes in stages:
        gains = strategy.pool(_gains(scorer, slope, rows))
        gains = gains.masked_fill(batch.sizes(leads) == 0, -torch.inf)
        places = gains.argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
        places = places[..., batch.layout.owners]
        masked = [leads.where(places < size, batch.rows) for size in sizes]
        trial = scorer.trial(torch.cat(masked))
        if sizes is stages[-1]:
            yield scorer(trial, scorer.evaluate(trial.rows))
            return
        evaluation, latest = scorer.slope(trial.rows)
        yield (scored := scorer(trial, evaluation))
        # Only the starts that have done best go on, from their smallest masks.
        ranks = scored.rank.unflatten(0, (len(sizes), -1)).amin(0)
        kept = ordered(ranks)[: scorer.settings.n_starts_kept]
        leads, rows, slope, latest = (
            tensor[-len(leads) :].take_along_dim(kept[..., None], 0)
            for tensor in (trial.leads, trial.rows, slope, latest)
        )
        slope = (slope + latest) / 2


def _gains(scorer: CandidateScorer, slope: Tensor, candidates: Tensor) -> Tensor:
    """Estimate the fall in uncertainty from moving each column, and its followers."""
    rise = slope * scorer.batch.change(candidates)
    return scorer.keeper.with_followers(-scorer.batch.layout.sum_by_column(rise))
