"""A run that has its plan and its images, and what a verb must offer to be carried out in one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.listing import Data, Listing
from fewlabel.errors import FewlabelError
from fewlabel.recipes.base import Job, Recipe
from fewlabel.recipes.settings import Settings
from fewlabel.runs.folder import RunFolder
from fewlabel.runs.result import Result


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    recipe: Recipe
    data: Data
    listing: Listing
    linked: str = ""
    """A message that names the images, if any, which put different subjects in one group."""

    @property
    def settings(self) -> Settings:
        return self.recipe.learner.settings

    @property
    def pool(self) -> Images:
        """The pool images to learn from: as many as the plan allows, and none that a person found to be of no class."""
        pool, unclassed = self.data.pool[: self.settings.run.pool_limit], set(self.listing.roles.unclassed["key"])
        return pool[np.array([key not in unclassed for key in pool.keys], bool)]

    def refuse_one_group(self) -> None:
        """For work that cannot do without held-out labels."""
        if len(np.unique(self.data.labelled.groups)) < 2:
            why = self.linked or (
                "They are all of one subject or scene. Label images of others, or if these only look alike, give "
                "--set near_copies=false. Then start again with a new --out."
            )
            raise FewlabelError(f"No labelled image can be held out to check the others. {why}")


class Verb(Protocol):
    def jobs(self, recipe: Recipe, listing: Listing) -> list[Job]:
        """All that ``carry_out`` does."""

    def carry_out(self, run: Run) -> Result: ...
