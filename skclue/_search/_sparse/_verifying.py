"""Choose among the best candidates, by a judge that had no part in finding them."""

from dataclasses import replace

import torch
from torch import Tensor

from .._objective import Evaluation
from ._pruning import prune
from ._scoring import CandidateScorer, ScoredCandidates, Trial


def verify(judge: CandidateScorer, pool: ScoredCandidates) -> Tensor:
    """Return each row's best candidate that survives, pruned, or else the row."""
    finalists = pool.best(judge.settings.n_finalists).candidates
    judge, scored, trial, evaluation = _hear(judge, finalists)
    winner = (
        scored.rank.min(0).indices,
        torch.arange(len(judge.batch), device=finalists.device),
    )
    found, is_found = _settle(
        judge,
        Trial(*(tensor[winner] for tensor in trial)),
        Evaluation(*(tensor[winner] for tensor in evaluation)),
        scored.accepted[winner],
    )
    if len(left := (~is_found).nonzero()[:, 0]):
        # The coarse objective misleads on these rows, so rank all of theirs anew.
        found[left] = _try_ever_simpler(judge[left], pool.candidates[:, left])
    return found


def _hear(
    judge: CandidateScorer, candidates: Tensor
) -> tuple[CandidateScorer, ScoredCandidates, Trial, Evaluation]:
    """Score candidates against the rows, at a price for each member that dissents."""
    batch, trial = judge.batch, judge.trial(candidates)
    rows = torch.cat([batch.rows[None], trial.rows])
    origins = batch.positions.repeat(len(rows))
    both, members = judge.objective.poll(rows.flatten(0, 1), origins)
    both, members = both.reshaped(rows.shape[:2]), members.unflatten(0, rows.shape[:2])
    judge = replace(judge, start=both.uncertainty[0])
    evaluation = Evaluation(*(tensor[1:] for tensor in both))
    scored = judge(trial, evaluation)
    dissent = (members[1:] >= members[0]).double().mean(-1).nan_to_num()
    loss = scored.loss + judge.settings.dissent_price * dissent
    return judge, scored._replace(loss=loss), trial, evaluation


def _settle(
    judge: CandidateScorer, trial: Trial, evaluation: Evaluation, accepted: Tensor
) -> tuple[Tensor, Tensor]:
    """Prune one candidate for each row; return those that are accepted, and a mask."""
    trial, evaluation, is_pruned = prune(judge, trial, evaluation)
    if is_pruned.any():
        stacked = Trial(*(tensor[None] for tensor in trial))
        (accepted,) = judge(stacked, evaluation).accepted
    return trial.leads.where(accepted[:, None], judge.batch.rows), accepted


def _try_ever_simpler(judge: CandidateScorer, candidates: Tensor) -> Tensor:
    trial = judge.trial(candidates)
    scored = judge(trial, evaluation := judge.evaluate(trial.rows))
    found, ranks = judge.batch.rows.clone(), scored.rank
    n_changes = (judge.batch.sizes(candidates) > 0).sum(-1)
    pending = torch.arange(len(found), device=found.device)
    for most in judge.settings.attempts:
        choice = ranks.masked_fill(n_changes > most, torch.inf).min(0).indices
        ranks[at := (choice[pending], pending)] = torch.inf
        found[pending], is_found = _settle(
            judge[pending],
            Trial(*(tensor[at] for tensor in trial)),
            Evaluation(*(tensor[at] for tensor in evaluation)),
            scored.accepted[at],
        )
        if not len(pending := pending[~is_found]):
            break
    return found
