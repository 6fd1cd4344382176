"""Choose among the best candidates, by a judge that had no part in finding them."""

from dataclasses import replace

import torch
from torch import Tensor

from .._objective import Evaluation
from ._pruning import prune
from ._scoring import CandidateScorer, ScoredCandidates, Trial


def verify(judge: CandidateScorer, pool: ScoredCandidates) -> Tensor:
    """Return the leads of each row's best candidate that survives, or else the row."""
    judge, finalists, evaluation = _hear(judge, pool.best(judge.settings.n_finalists))
    everyone = torch.arange(len(judge.batch), device=pool.loss.device)
    at = finalists.rank.min(0).indices, everyone
    found, is_found = _settle(judge, finalists.take(*at), evaluation.take(*at))
    if len(left := everyone[~is_found]):
        # The coarse objective misleads on these rows, so rank all of theirs anew.
        others = pool.take(slice(None), left)
        found[left] = _try_ever_simpler(judge[left], others)
    return found


def _hear(
    judge: CandidateScorer, scored: ScoredCandidates
) -> tuple[CandidateScorer, ScoredCandidates, Evaluation]:
    """Score candidates against the rows, at a price for each member that dissents."""
    rows = torch.cat([judge.batch.rows[None], scored.rows])
    row_ids = judge.batch.positions.repeat(len(rows))
    both, members = judge.objective.evaluate_per_member(rows.flatten(0, 1), row_ids)
    both = both.reshaped(rows.shape[:2])
    judge = replace(judge, start=both.uncertainty[0])
    evaluation = both.take(slice(1, None))
    if members is not None:
        members = members.unflatten(0, rows.shape[:2])
        unconfirmed = (members[1:] >= members[0]).double().mean(-1)
        price = scored.price + judge.settings.unconfirmed_price * unconfirmed
        scored = scored._replace(price=price)
    return judge, judge.rescored(scored, evaluation), evaluation


def _settle(
    judge: CandidateScorer, chosen: ScoredCandidates, evaluation: Evaluation
) -> tuple[Tensor, Tensor]:
    """Prune one candidate for each row; return those that are accepted, and a mask."""
    trial = Trial(chosen.leads, chosen.rows, chosen.is_allowed)
    trial, evaluation, pruned = prune(judge, trial, evaluation)
    accepted = chosen.accepted.clone()
    if len(pruned):
        some = Trial(*(tensor[None, pruned] for tensor in trial))
        (accepted[pruned],) = judge[pruned](some, evaluation.take(pruned)).accepted
    return trial.leads.where(accepted[:, None], judge.batch.rows), accepted


def _try_ever_simpler(judge: CandidateScorer, reserves: ScoredCandidates) -> Tensor:
    judge, reserves, evaluation = _hear(judge, reserves)
    found = judge.batch.rows.clone()
    ranks = reserves.loss.where(reserves.accepted, torch.inf)
    n_changes = (judge.batch.sizes(reserves.leads) > 0).sum(-1)
    for most in judge.settings.attempts:
        best, choice = ranks.masked_fill(n_changes > most, torch.inf).min(0)
        if not len(pending := best.isfinite().nonzero()[:, 0]):
            break
        ranks[at := (choice[pending], pending)] = torch.inf
        found[pending], is_found = _settle(
            judge[pending], reserves.take(*at), evaluation.take(*at)
        )
        ranks[:, pending] = ranks[:, pending].masked_fill(is_found, torch.inf)
    return found
