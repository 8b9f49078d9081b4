"""Tests of how many of a finite set of guesses are wrong, from answers about them in random order.

A test bets against its hypothesis, and starts with a wealth of 1. While the hypothesis is true every bet is fair or
worse, so the wealth ever reaches 1 / risk with a chance of at most that risk (Ville's inequality). A person may
therefore look at any time, stop, and go on. See Waudby-Smith and Ramdas, "Confidence sequences for sampling without
replacement" (2020).
"""

import numpy as np

# Each part of the wealth bets on other odds of an error, given as a multiple of the odds that the hypothesis implies.
_FEWER_ERRORS = np.array([0.1, 0.25, 0.4, 0.6])
_MORE_ERRORS = np.array([1.5, 2.5, 5.0, 12.0])
_STAKES = np.array([[0.93], [0.8], [0.6]])  # what each part loses to an error that had the least weight


def allowed_errors(size: int, precision: float) -> int:
    return int((1 - precision) * size + 1e-9)


def shows_at_most(errors: int, size: int, wrong: np.ndarray, risk: float) -> bool:
    """Whether the answers show that at most ``errors`` of ``size`` guesses are wrong.

    ``wrong`` says for each answer, in the order of drawing, whether it contradicts the guess.
    """
    return wrong.sum() + size - len(wrong) <= errors or _peak(errors + 1, size, wrong, _FEWER_ERRORS) >= 1 / risk


def shows_more_than(errors: int, size: int, wrong: np.ndarray, risk: float) -> bool:
    return wrong.sum() > errors or _peak(errors, size, wrong, _MORE_ERRORS) >= 1 / risk


def answers_to_show(errors: int, size: int, wrong: np.ndarray, risk: float, rate: float) -> float:
    """About how many more answers ``shows_at_most`` needs, if a share ``rate`` of them contradicts the guess."""
    left = size - len(wrong)
    supposed = (errors + 1 - wrong.sum()) / max(left, 1)
    if not left or rate >= supposed:
        return np.inf
    counts = np.unique(np.geomspace(1, left, 80).astype(int))
    before = np.r_[0, counts[:-1]]
    middle = (before + counts - 1) / 2  # right answers leave the supposed errors to ever fewer images
    chances = np.minimum((supposed * left - rate * middle) / (left - middle), 1)
    gains = (counts - before) * _log_payouts(chances, rate, _FEWER_ERRORS)
    now = _log_payouts(_chances(errors + 1, size, wrong), wrong, _FEWER_ERRORS).sum(1, keepdims=True)
    enough = np.flatnonzero(_wealth(now + gains.cumsum(1)) >= 1 / risk)
    return float(counts[enough[0]]) if len(enough) else float(left)


def weighted_winnings(errors: int, wrong: np.ndarray, weights: np.ndarray, undrawn: np.ndarray) -> np.ndarray:
    """[bets, answers]: each log payout against "exactly ``errors`` are wrong", where draws go by weight.

    ``weights`` are those of the drawn guesses, and none in the set is under 1. ``undrawn`` is the weight that was left
    before each draw. An error counts for less the likelier it was to be drawn, so the bets are fair wherever the
    errors lie (as in Shekhar et al., "Risk-limiting financial audits via weighted sampling without replacement", 2023).
    """
    chances = ((errors - wrong.cumsum() + wrong) / undrawn).clip(0, 1)
    return np.log1p(-_STAKES * wrong / weights) - np.log1p(-_STAKES * chances)


def has_won(winnings: np.ndarray, risk: float) -> bool:
    return bool(_wealth(winnings.cumsum(1)).max(initial=1) >= 1 / risk)


def weighted_answers_to_show(
    errors: float, size: int, doubts: np.ndarray, weights: np.ndarray, risk: float, won: np.ndarray | float = 0.0
) -> float:
    """About how many draws by weight show that fewer than ``errors`` are left among ``size`` guesses.

    ``doubts``, the chances of being wrong, and ``weights`` may be an even sample of theirs. ``won`` is each bet's
    log wealth so far. An error that is drawn is put right.
    """
    shares = weights / weights.sum()
    counts = np.unique(np.geomspace(1, max(size / 2, 1), 120).astype(int))
    undrawn = size * weights.mean() - np.minimum(shares @ weights * counts / 2, size * weights.mean() / 2)
    chances = np.minimum((errors + shares @ doubts * counts / 2) / undrawn, 1)
    gains = (np.log1p(-_STAKES / weights) @ (shares * doubts))[:, None] - np.log1p(-_STAKES * chances)
    enough = np.flatnonzero(_wealth(np.reshape(won, (-1, 1)) + counts * gains) >= 1 / risk)
    return float(counts[enough[0]]) if len(enough) else np.inf


def _peak(errors: int, size: int, wrong: np.ndarray, odds: np.ndarray) -> float:
    """The most wealth that was ever won against "exactly ``errors`` are wrong", and so against all further off."""
    return float(_wealth(_log_payouts(_chances(errors, size, wrong), wrong, odds).cumsum(1)).max(initial=1))


def _chances(errors: int, size: int, wrong: np.ndarray) -> np.ndarray:
    """Of an error at each draw, if there were ``errors`` at the start."""
    return ((errors - wrong.cumsum() + wrong) / (size - np.arange(len(wrong)))).clip(0, 1)


def _log_payouts(chances: np.ndarray, wrong: np.ndarray | float, odds: np.ndarray) -> np.ndarray:
    """[bets, answers]. Where the ``chances`` are right, each payout is 1 on average."""
    return np.log(odds)[:, None] * wrong - np.log1p((odds[:, None] - 1) * chances)


def _wealth(log_parts: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(log_parts, 50)).mean(0)
