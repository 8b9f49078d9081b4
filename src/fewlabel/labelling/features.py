"""The frozen backbone of a sitting: choosing it, reading the images with it, and making it a model at the end."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from fewlabel.data.catalogue import fetch
from fewlabel.data.pixels.decoding import Decoded, decode
from fewlabel.data.pixels.pictures import Unreadable, size_of
from fewlabel.errors import FewlabelError
from fewlabel.labelling.collection import Collection
from fewlabel.labelling.head import in_blocks, spread
from fewlabel.labelling.settings import LabelSettings
from fewlabel.labelling.store import Seen
from fewlabel.model.card import REMEMBERED, Card
from fewlabel.model.classifier import Model
from fewlabel.model.familiarising import familiarised_by_features
from fewlabel.networks.backbones import describe
from fewlabel.networks.text_prior import names_say_something
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.candidates import CLIP_B16, CLIP_B32, DINO_S
from fewlabel.recipes.learner import FACE_INNER_LAYERS
from fewlabel.recipes.options import Options

# The strongest that give the first grid within seconds.
_FOR_FACES = {"backbone": CLIP_B16, "size": 160}
_FOR_OTHERS = {"backbone": CLIP_B32, "size": 224, "beside": DINO_S, "beside_size": 168}
_CHUNK = 32
_SAVE_SECONDS = 20.0  # the most reading that a kill loses
_USUAL_SIDE = 224
_RIDGE = 1e-3


class Batch(NamedTuple):
    """Images that have just been read."""

    rows: np.ndarray
    problems: dict[int, str]
    """Of the further rows that could not be."""
    seen: dict[int, Seen]


class Features:
    def __init__(self, collection: Collection, settings: LabelSettings, plan: dict[str, Any] | None, order: np.ndarray):
        """Without an earlier sitting's ``plan``, the first images of ``order`` decide it."""
        self._collection, self._settings = collection, settings
        if plan:
            self.plan, self._backbone = plan, self._load(plan)
        else:
            self.plan, self._backbone = self._choose(order)
        self._grey = True
        self.values = np.zeros((len(collection.keys), self._backbone.width), np.float16)

    @property
    def parts(self) -> list[slice]:
        """The columns of each backbone."""
        zero_shot = self._backbone.zero_shot
        if zero_shot is None or not self.plan.get("beside"):
            return [slice(None)]
        return [slice(zero_shot.width), slice(zero_shot.width, None)]

    def _choose(self, order: np.ndarray) -> tuple[dict[str, Any], Backbone]:
        settings, faces = self._settings, self._collection.settings.faces
        natural = _USUAL_SIDE if faces else self._natural_side(order)

        def planned(values: dict[str, Any], faces: bool) -> tuple[dict[str, Any], Backbone]:
            values = values | settings.model_dump(include={"size", "beside", "beside_size"}, exclude_none=True)
            size = describe(values["backbone"], values.get("size"), natural).size
            plan = values | {"size": size, "side": max(4, min(natural, size)), "face_prompts": faces}
            return plan, self._load(plan)

        named = settings.backbone != "auto"
        for_faces = _FOR_FACES | ({} if settings.beside else {"inner_layers": FACE_INNER_LAYERS})
        values = {"backbone": settings.backbone} if named else for_faces if faces else _FOR_OTHERS
        plan, backbone = planned(values, faces)
        if faces or backbone.zero_shot is None:
            return plan, backbone
        first = self._decoded(order[: _CHUNK // 2], plan["side"])
        if not len(pixels := first.pixels[[not problem for problem in first.problems]]):
            return plan, backbone
        if backbone.zero_shot.share_of_faces(backbone.trunk(as_batch(pixels, backbone.engine.device))) <= 0.5:
            return plan, backbone
        return (plan | {"face_prompts": True}, backbone) if named else planned(for_faces, True)

    def _natural_side(self, order: np.ndarray) -> int:
        sides: list[Any] = []
        for key in self._collection.keys[order[:15]]:
            with suppress(Unreadable):
                sides.append(np.prod(size_of(fetch(key, self._collection.packs))) ** 0.5)
        return round(np.median(sides or [_USUAL_SIDE]))

    def _load(self, plan: dict[str, Any]) -> Backbone:
        values = plan | {"tune": "head", "device": self._settings.device, "dtype": self._settings.dtype}
        architecture = describe(plan["backbone"], plan["size"], plan["side"])
        try:
            full = Options(values=values).settings({})
            if full.run.beside:
                architecture = architecture.with_beside(describe(full.run.beside, full.run.beside_size, plan["side"]))
            return Backbone(full, architecture)
        except FewlabelError as error:  # whose advice is for training
            raise FewlabelError(str(error).replace("--tune scratch", "--backbone tiny")) from error

    def _decoded(self, rows: np.ndarray, side: int) -> Decoded:
        collection = self._collection
        keys = collection.keys[rows].tolist()
        parts = list(decode(keys, collection.packs, side, collection.settings.faces, collection.ranges))
        return Decoded(
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.thumbnails for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.blank for part in parts]),
            [problem for part in parts for problem in part.problems],
        )

    def read(self, order: np.ndarray, seen: Mapping[int, Seen]) -> Generator[Batch, None, None]:
        """First, and without decoding them, all the unchanged images whose features are cached. No pixels are kept."""
        cached, trunk = self._backbone.cache.view(), self._backbone.trunk
        stamps = np.zeros(len(self.values), np.uint64)
        stamps[order] = self._collection.ranges.stamps(self._collection.rows[order])
        same = np.array([row for row in order.tolist() if row in seen and seen[row].stamp == stamps[row]], int)
        hashes = np.array([seen[row].hash for row in same.tolist()], np.uint64)
        if (held := cached.holds(hashes)).any():
            self.values[same[held]] = cached.read(hashes[held])
        self._grey &= _are_grey(seen[row] for row in same[held].tolist())
        yield Batch(same[held], {}, {})

        rest, unsaved, last_save = order[~np.isin(order, same[held])], dict[int, int](), time.monotonic()

        def save() -> None:
            if unsaved:
                cached.save(np.array(list(unsaved), np.uint64), self.values[list(unsaved.values())])
                unsaved.clear()

        step = trunk.batch * -(-_CHUNK // trunk.batch)
        try:
            for start in range(0, len(rest), step):
                rows = rest[start : start + step]
                decoded = self._decoded(rows, self.plan["side"])
                fine = np.array([not problem for problem in decoded.problems])
                if (old := fine & cached.holds(decoded.hashes)).any():
                    self.values[rows[old]] = cached.read(decoded.hashes[old])
                if (new := fine & ~old).any():
                    self.values[rows[new]] = trunk(as_batch(decoded.pixels[new], trunk.engine.device)).cpu().numpy()
                    unsaved.update(zip(decoded.hashes[new].tolist(), rows[new].tolist(), strict=True))
                if time.monotonic() - last_save > _SAVE_SECONDS:
                    save()
                    last_save = time.monotonic()
                looks = decoded.thumbnails.reshape(len(rows), 4, 4, 4, 4, 3).mean((2, 4)).astype(np.uint8)
                facts = zip(stamps[rows].tolist(), decoded.hashes.tolist(), map(bytes, looks), strict=True)
                now = {row: Seen(*fact) for row, fact, ok in zip(rows.tolist(), facts, fine, strict=True) if ok}
                self._grey &= _are_grey(now.values())
                problems = zip(rows.tolist(), decoded.problems, strict=True)
                yield Batch(rows[fine], {row: problem for row, problem in problems if problem}, now)
        finally:
            save()

    def name_logits(
        self, classes: Sequence[str], descriptions: Mapping[str, str], read: np.ndarray
    ) -> np.ndarray | None:
        """None if the backbone or the names say nothing."""
        zero_shot = self._backbone.zero_shot
        telling = np.array([names_say_something([descriptions.get(name, name)]) for name in classes])
        names = [name for name, tells in zip(classes, telling, strict=True) if tells]
        if zero_shot is None or len(names) < 2 or not names_say_something([descriptions.get(n, n) for n in names]):
            return None
        sample = torch.from_numpy(self.values[spread(np.flatnonzero(read), 2000)]).float()
        found = zero_shot.weights(names, sample, self.plan["face_prompts"], descriptions).numpy()
        weights = np.zeros((len(classes), found.shape[1]), np.float32)
        weights[telling] = found
        return self.mapped(lambda values: values[:, : weights.shape[1]].astype(np.float32) @ weights.T, read)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], read: np.ndarray) -> np.ndarray:
        """``function`` of the features of the images that are ``read``, and zeros for the others."""
        found = in_blocks(lambda rows: function(self.values[rows]), np.flatnonzero(read))
        whole = np.zeros((len(read), found.shape[1]), np.float32)
        whole[read] = found
        return whole

    @torch.no_grad()
    def model(self, classes: list[str], rows: np.ndarray, probabilities: np.ndarray, labelled: np.ndarray) -> Model:
        """A linear head that gives these rows these probabilities, which are all but linear in the features."""
        backbone, data = self._backbone, self._collection.settings
        network = backbone.network(len(classes), 0)
        features = torch.from_numpy(self.values[rows]).to(backbone.engine.device).float()
        network.start_from(features, None)
        inputs, logits = network.prepare(features).cpu().numpy(), np.log(probabilities + 1e-30)
        logits -= logits.mean(1, keepdims=True)
        scatter = (inputs.T @ inputs).astype(float) + _RIDGE * len(inputs) * np.eye(backbone.width)
        weights = np.linalg.solve(scatter, inputs.T @ logits).T
        network.become_linear(torch.from_numpy(weights), torch.from_numpy(logits.mean(0)))
        reading = data.model_dump(mode="json", include=set(REMEMBERED), exclude_defaults=True)
        card = Card(
            classes=classes,
            side=self.plan["side"],
            reading=reading | {"pixel_range": self._collection.ranges.shared},
            architecture=backbone.architecture,
            tune="head",
            inner_layers=self.plan.get("inner_layers", 0),
            width=backbone.width,
            precision=backbone.trunk.engine.precision,
        )
        shares = probabilities.mean(0, dtype=float) + 1 / len(rows)
        model = Model(card, backbone.trunk, network).with_balancing(-np.log(shares * len(classes)))
        some = np.union1d(spread(np.flatnonzero(labelled), 1000), spread(np.arange(len(rows)), 1000))
        return familiarised_by_features(model, self.values[rows[some]], labelled[some], self._grey)


def _are_grey(images: Iterable[Seen]) -> bool:
    return all(image.look[0::3] == image.look[1::3] == image.look[2::3] for image in images)
