"""The checks that every run makes, on all the images and with nothing trained."""

from fewlabel.data.findings import Finding
from fewlabel.data.listing import Data, Sources, list_sources
from fewlabel.data.settings import DataSettings

_LARGEST_SIDE = 64  # enough to tell any two pictures apart


def checked_data(sources: Sources, settings: DataSettings, seed: int) -> Data:
    listing = list_sources(sources, settings, seed)
    return listing.load(min(listing.natural_side, _LARGEST_SIDE), pool_limit=None)


def check_sources(sources: Sources, settings: DataSettings, seed: int) -> list[Finding]:
    return checked_data(sources, settings, seed).findings
