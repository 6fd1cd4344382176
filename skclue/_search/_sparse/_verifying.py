"""Choose among the best candidates, by an objective that did not find them."""

from dataclasses import replace

import torch
from torch import Tensor

from .._objective import Evaluation
from ._pruning import prune
from ._scoring import CandidateScorer, ScoredCandidates, Trial


def verify(verifier: CandidateScorer, pool: ScoredCandidates) -> Tensor:
    """Return the leads of each row's best candidate that survives, or else the row."""
    verifier, finalists, evaluation = _rescore(
        verifier, pool.best(verifier.settings.n_finalists)
    )
    everyone = torch.arange(len(verifier.batch), device=pool.loss.device)
    at = finalists.rank.min(0).indices, everyone
    found, is_found = _prune_and_accept(
        verifier, finalists.take(*at), evaluation.take(*at)
    )
    if len(left := everyone[~is_found]):
        # The coarse objective misleads on these rows, so rank all of theirs anew.
        others = pool.take(slice(None), left)
        found[left] = _try_simpler(verifier[left], others)
    return found


def _rescore(
    verifier: CandidateScorer, scored: ScoredCandidates
) -> tuple[CandidateScorer, ScoredCandidates, Evaluation]:
    """Score candidates against the rows, at a price for members that disagree."""
    rows = torch.cat([verifier.batch.rows[None], scored.rows])
    row_ids = verifier.batch.positions.repeat(len(rows))
    both, outputs = verifier.objective.evaluate_per_member(rows.flatten(0, 1), row_ids)
    both = both.reshaped(rows.shape[:2])
    verifier = replace(verifier, start=both.uncertainty[0])
    evaluation = both.take(slice(1, None))
    if outputs.per_member is not None:
        members = outputs.per_member.unflatten(0, rows.shape[:2])
        doubts, weights = (members[1:] >= members[0]).double(), outputs.member_weights
        unconfirmed = doubts.mean(-1) if weights is None else doubts @ weights.double()
        price = scored.price + verifier.settings.unconfirmed_price * unconfirmed
        scored = scored._replace(price=price)
    return verifier, verifier.rescored(scored, evaluation), evaluation


def _prune_and_accept(
    verifier: CandidateScorer, chosen: ScoredCandidates, evaluation: Evaluation
) -> tuple[Tensor, Tensor]:
    """Prune one candidate for each row; return those that are accepted, and a mask."""
    trial = Trial(chosen.leads, chosen.rows, chosen.is_allowed)
    trial, evaluation, pruned = prune(verifier, trial, evaluation)
    accepted = chosen.accepted.clone()
    if len(pruned):
        some = Trial(*(tensor[None, pruned] for tensor in trial))
        (accepted[pruned],) = verifier[pruned](some, evaluation.take(pruned)).accepted
    return trial.leads.where(accepted[:, None], verifier.batch.rows), accepted


def _try_simpler(verifier: CandidateScorer, reserves: ScoredCandidates) -> Tensor:
    verifier, reserves, evaluation = _rescore(verifier, reserves)
    found = verifier.batch.rows.clone()
    ranks = reserves.loss.where(reserves.accepted, torch.inf)
    n_changes = (verifier.batch.sizes(reserves.leads) > 0).sum(-1)
    for most in verifier.settings.attempts:
        best, choice = ranks.masked_fill(n_changes > most, torch.inf).min(0)
        if not len(pending := best.isfinite().nonzero()[:, 0]):
            break
        ranks[at := (choice[pending], pending)] = torch.inf
        found[pending], is_found = _prune_and_accept(
            verifier[pending], reserves.take(*at), evaluation.take(*at)
        )
        ranks[:, pending] = ranks[:, pending].masked_fill(is_found, torch.inf)
    return found
