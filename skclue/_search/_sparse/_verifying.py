"""Check the best candidate by an objective that did not find it, and prune it."""

from dataclasses import replace

import torch
from torch import Tensor

from ._pruning import prune
from ._scoring import CandidateScorer, ScoredCandidates, Trial


def verify(verifier: CandidateScorer, pool: ScoredCandidates) -> Tensor:
    """Return the leads of each row's best candidate that survives, or else the row."""
    found, is_found, start = _prune_and_accept(verifier, pool.best())
    if len(left := (~is_found).nonzero()[:, 0]):
        # The coarse objective misleads on these rows, so rank all of theirs anew.
        verifier = replace(verifier, start=start)[left]
        found[left] = _try_others(verifier, pool.take(slice(None), left))
    return found


def _prune_and_accept(
    verifier: CandidateScorer, chosen: ScoredCandidates
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the accepted leads, a mask of those, and the rows' own uncertainty."""
    trial, evaluation, start = prune(verifier, chosen.leads)
    verifier = replace(verifier, start=start)
    accepted = verifier.meets_goal(evaluation)
    is_pruned = (trial.leads - chosen.leads).nan_to_num().any(1)
    if len(due := (accepted & (is_pruned | ~chosen.accepted)).nonzero()[:, 0]):
        some = Trial(*(tensor[due] for tensor in trial))
        accepted[due] = verifier[due](some, evaluation.take(due)).accepted
    return trial.leads.where(accepted[:, None], verifier.batch.rows), accepted, start


def _try_others(verifier: CandidateScorer, reserves: ScoredCandidates) -> Tensor:
    reserves = verifier(Trial(*reserves[:3]), verifier.evaluate(reserves.rows))
    found = verifier.batch.rows.clone()
    ranks = reserves.loss.where(reserves.accepted, torch.inf)
    for _ in range(verifier.settings.n_reserves):
        best, choice = ranks.min(0)
        if not len(pending := best.isfinite().nonzero()[:, 0]):
            break
        ranks[at := (choice[pending], pending)] = torch.inf
        found[pending], is_found, _ = _prune_and_accept(
            verifier[pending], reserves.take(*at)
        )
        ranks[:, pending[is_found]] = torch.inf
    return found
