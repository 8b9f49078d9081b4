"""Which images a person should label next."""

import heapq

import numpy as np

MOST_CANDIDATES = 12_000  # similarities take memory by the square, so callers sample a larger pool down to this
_BLOCK = 512


def need(probabilities: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """How much each image needs a label nearby: the more, the closer its two best guesses and the rarer its class."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    rarity = 1 / np.sqrt((label_counts + 1) * (probabilities.sum(0) + 1))
    return (1.05 - (first - second)) * (probabilities @ rarity)


def pick_covering(features: np.ndarray, known: np.ndarray, needs: np.ndarray, count: int) -> np.ndarray:
    """Rows of the unit ``features``, best first, that most raise how well the labelled images cover the needy ones.

    An image is covered as well as it resembles its nearest labelled one. Greedy facility location thus picks typical
    images of regions that ``known`` lacks, and never two alike. Picking the least sure images alone would yield
    outliers and repeats.
    """
    similarity = _closeness(features @ features.T)
    covered = np.concatenate([_closeness(block @ known.T).max(1) for block in _blocks(features)])
    needs = (needs / needs.mean()).astype(np.float32)

    def gain(rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows - covered, 0) @ needs

    queue = [(-first, row) for row, first in enumerate(np.concatenate([gain(rows) for rows in _blocks(similarity)]))]
    heapq.heapify(queue)
    picked: list[int] = []
    while queue and len(picked) < count:
        row = heapq.heappop(queue)[1]
        fresh = gain(similarity[row])
        if queue and fresh < -queue[0][0]:  # gains only fall, so only the leader's needs refreshing
            heapq.heappush(queue, (-fresh, row))
        else:
            picked.append(row)
            np.maximum(covered, similarity[row], out=covered)
    return np.array(picked, int)


def _closeness(cosines: np.ndarray) -> np.ndarray:
    return np.square(np.maximum(cosines, 0, out=cosines), out=cosines)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
