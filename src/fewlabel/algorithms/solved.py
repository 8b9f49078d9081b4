"""Heads that are solved for all of a frozen backbone's features at once. ``analysis/transduction.py`` has the sums."""

from fewlabel.algorithms.base import Method


class Linear(Method):
    summary = "A head from the labels and the class names, solved at once."
    solved = True


class Transductive(Linear):
    summary = "The same head, which also learns from where the pool's images cluster."

    @classmethod
    def uses_pool(cls) -> bool:
        return True
