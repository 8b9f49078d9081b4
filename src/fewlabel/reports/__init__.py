"""Figures and pages, made from result files only."""

from fewlabel.reports.page import write_report

__all__ = ["write_report"]
