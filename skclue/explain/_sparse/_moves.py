"""Ways to propose candidates. All that they return is within the query's limits."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..._table import Layout
from .._interfaces import Generator
from ._exemplars import Exemplars
from ._judge import Judge, Verdict
from ._strokes import blur

# Multiples of the price of distance, each of which picks another neighbour.
_PULLS = (0.5, 2.0, 8.0)
# The ratio of a move's L1 length to its L2 length, over the root of its columns.
_SPREAD = 0.6
_MASK_SIZES = (8, 4, 2, 1)
_SHARES_OF_AN_IMAGE = (0.25, 0.12, 0.06, 0.03)
_N_ADVANCES, _N_RETREATS = 2, 3


def confident_neighbours(judge: Judge, exemplars: Exemplars) -> Tensor:
    """Return a few exemplars for each row, from the most confident to the nearest."""
    query, uncertainty = judge.query, exemplars.uncertainty[:, None]
    aim, locations = judge.surface.aim, exemplars.locations[:, None]
    reading = aim.appraise(uncertainty, locations, query.positions)
    is_useless = (uncertainty > 0.9 * judge.start) | (reading.miss > 0)
    cost = reading.cost / judge.scales + 10.0 * is_useless
    squares = exemplars.squared_distances(query.rows).T.clamp_min(0)
    price = judge.terms.weight * _SPREAD * (squares * query.layout.n_columns).sqrt()
    chosen = []
    for pull in _PULLS:
        chosen.append((cost + pull * price).argmin(0))
        cost = cost.scatter(0, chosen[-1][None], torch.inf)
    return query.realise(exemplars.rows[torch.stack(chosen)])


def latent_steps(
    generator: Generator,
    judge: Judge,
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
    (uphill,) = torch.autograd.grad(decoded, codes, slope * judge.query.free)
    steps = torch.stack([length * normalize(uphill) for length in lengths])
    moved = expectation(generator.decode(codes.detach() - steps))
    return judge.query.realise(rows + moved - decoded.detach())


def ever_fewer_changes(judge: Judge, candidates: Tensor) -> Iterator[Verdict]:
    """Mask candidates down in stages, keeping the changes that seem to earn most."""
    query = judge.query
    # A plateau of confidence has no slope, so look part of the way there.
    _, slope = judge.slope(query.between(query.rows, candidates, 0.7))
    layout, sizes = query.layout, _mask_sizes(query.layout, judge.terms.max_changes)
    for size in sizes:
        merits = _merits(judge, slope, query.rows, candidates)
        if layout.image_shape is not None:
            merits = blur(merits, layout.image_shape)
        merits = merits.masked_fill(query.sizes(candidates) == 0, -torch.inf)
        kept = torch.zeros_like(merits, dtype=torch.bool)
        kept = kept.scatter(-1, merits.topk(size).indices, True)
        candidates = candidates.where(kept[..., layout.owners], query.rows)
        if size > sizes[-1]:
            reading, latest = judge.slope(candidates)
            slope = (slope + latest) / 2
        else:
            reading = judge.read(candidates)
        yield judge(candidates, reading)


def single_edits(judge: Judge, best: Tensor, slope: Tensor, donors: Tensor) -> Tensor:
    """Move one cell of ``best``: towards a donor's, or back towards the original."""
    query, owners = judge.query, judge.query.layout.owners

    def at_leaders(scores: Tensor, most: int, cells: Tensor) -> Tensor:
        columns = scores.topk(min(most, scores.shape[-1])).indices.T
        return cells.where(owners == columns[..., None], best)

    merits, which = _merits(judge, slope, best, donors).max(0)
    donated = donors.take_along_dim(which[None, :, owners], dim=0)[0]
    retreat = query.between(query.rows, best, 0.6)
    return torch.cat(
        [
            at_leaders(merits, _N_ADVANCES, donated),
            at_leaders(merits, _N_ADVANCES, query.between(best, donated, 0.45)),
            at_leaders(query.sizes(best), _N_RETREATS, query.keeping(retreat, best)),
        ]
    )


def _mask_sizes(layout: Layout, max_changes: int) -> list[int]:
    if layout.image_shape is None:
        sizes = {min(size, layout.n_columns) for size in _MASK_SIZES}
    else:
        sizes = {math.ceil(share * layout.n_columns) for share in _SHARES_OF_AN_IMAGE}
        sizes.add(min(max_changes, *sizes))
    return sorted(sizes, reverse=True)


def _merits(judge: Judge, slope: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Estimate the fall in the objective from moving each column alone."""
    query = judge.query
    rise = query.layout.sum_by_column(slope * (new - old).nan_to_num())
    return -rise - judge.terms.weight * (query.sizes(new) - query.sizes(old))
