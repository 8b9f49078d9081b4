"""Grids of runs, and the engines that carry them out."""
