"""What the search for variants joins in a folder of class folders, and the processor time that it takes.

    python benchmarks/variant_search.py FOLDER [KEY=VALUE ...]

The settings are ``train``'s. The backbone reads the images before the clock starts, since a run needs that anyway.
"""

import os
import sys
import tempfile
import time

import numpy as np

from fewlabel.data.images import Images
from fewlabel.recipes.auto import make_plan
from fewlabel.runs.request import make_request
from fewlabel.runs.variant_groups import regrouped
from fewlabel.runtime.clock import Clock


def main(folder: str, *pairs: str) -> None:
    request = make_request({"labelled": folder, "method": "supervised", "steps": 1} | dict(p.split("=") for p in pairs))
    listing = request.listing()
    learner = make_plan(request, listing, Clock(), lambda *_: []).recipe.learner
    before = listing.load(learner.settings.run.side)
    if learner.backbone.pretrained:
        learner.backbone.cache.view().fill(Images.join([before.labelled, before.pool]))
    with tempfile.TemporaryDirectory() as os.environ["FEWLABEL_CACHE"]:  # where no earlier search is remembered
        start = time.process_time()
        after = regrouped(before, learner, listing)[0]
        seconds = time.process_time() - start
    for title, data in ("thumbnails alone", before), ("with variants", after):
        sizes = np.unique(np.concatenate([data.labelled.groups, data.pool.groups]), return_counts=True)[1]
        count = sizes.sum()
        joined = count - len(sizes)
        print(
            f"{title}: {joined:,} of {count:,} images ({joined / count:.1%}) join another; largest group {sizes.max()}"
        )
    print(f"search: {seconds:.1f} s, {1000 * seconds / count:.2f} ms an image")


if __name__ == "__main__":
    main(*sys.argv[1:])
