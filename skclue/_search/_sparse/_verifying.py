"""Check the best candidate by an objective that did not find it, and prune it."""

from dataclasses import replace

import torch
from torch import Tensor

from ._pruning import prune
from ._scoring import SAME_LOSS, CandidateScorer, ScoredCandidates, Trial


def verify(verifier: CandidateScorer, pool: ScoredCandidates) -> Tensor:
    """Return the leads of each row's best candidate that survives, or else the row."""
    best = pool.best()
    found, drop, start = _prune_and_accept(verifier, best)
    promised = (start - best.uncertainty).relu()
    if len(left := (drop <= verifier.settings.least_kept * promised).nonzero()[:, 0]):
        # The coarse objective misleads on these rows, so rank all of theirs anew.
        verifier = replace(verifier, start=start)[left]
        found[left] = _try_others(verifier, pool.take(slice(None), left), found[left])
    return found


def _prune_and_accept(
    verifier: CandidateScorer, chosen: ScoredCandidates
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the accepted leads, their drops or 0, and the rows' own uncertainty."""
    trial, evaluation, start = prune(verifier, chosen.leads)
    verifier = replace(verifier, start=start)
    accepted = verifier.meets_goal(evaluation)
    is_pruned = (trial.leads - chosen.leads).nan_to_num().any(1)
    if len(due := (accepted & (is_pruned | ~chosen.accepted)).nonzero()[:, 0]):
        some = Trial(*(tensor[due] for tensor in trial))
        accepted[due] = verifier[due](some, evaluation.take(due)).accepted
    drop = (start - evaluation.uncertainty).where(accepted, 0)
    return trial.leads.where(accepted[:, None], verifier.batch.rows), drop, start


def _try_others(
    verifier: CandidateScorer, reserves: ScoredCandidates, found: Tensor
) -> Tensor:
    """Replace the leads ``found`` by those of the best reserve that survives."""
    reserves = verifier(Trial(*reserves[:3]), verifier.evaluate(reserves.rows))
    ranks = reserves.loss.where(reserves.accepted, torch.inf)
    for _ in range(verifier.settings.n_reserves):
        best, choice = ranks.min(0)
        if not len(pending := best.isfinite().nonzero()[:, 0]):
            break
        leads, drop, _ = _prune_and_accept(
            verifier[pending], reserves.take(choice[pending], pending)
        )
        found[pending] = leads.where(drop[:, None] > 0, found[pending])
        # Several masks often give one candidate, which is tried once.
        best[pending] = best[pending].where(drop == 0, torch.inf)
        ranks.masked_fill_(ranks <= best + SAME_LOSS, torch.inf)
    return found
