"""One training of one network, on some labelled and unlabelled images."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.solved import Linear, Transductive
from fewlabel.algorithms.step import Feed, Role
from fewlabel.algorithms.supervised import Supervised
from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.shares import label_shares
from fewlabel.data.findings import Finding
from fewlabel.data.images import Images
from fewlabel.model.card import REMEMBERED, Card
from fewlabel.model.classifier import Model
from fewlabel.networks.initialisation import seeded
from fewlabel.networks.network import Network
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.settings import RunSettings, Settings
from fewlabel.recipes.solving import name_weights, solve_head
from fewlabel.runtime.seeds import derive_seed, generator
from fewlabel.training.feeds import CachedFeed, PixelFeed
from fewlabel.training.history import History
from fewlabel.training.loop import fit

STARTING_SAMPLE = 256
_HEAD_STARTING_SAMPLE = 8192


FACE_INNER_LAYERS = 2


@dataclass(frozen=True)
class UsedPool:
    """The pool as a training uses it."""

    images: Images
    shares: np.ndarray | None = None
    """Of the classes, if they are known."""
    temperature: float | None = None
    """What calibrates a labels-only model, if that is known."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The images that were refused, each with the reason."""
    findings: tuple[Finding, ...] = ()

    def without(self, refused: np.ndarray, kind: str, reason: str) -> "UsedPool":
        if not refused.any():
            return self
        count, action = int(refused.sum()), "left out; --set screen_pool=false keeps them"
        finding = Finding(kind=kind, count=count, message=f"{count:,} pool images are {reason}.", action=action)
        left_out = self.left_out | dict.fromkeys(self.images.keys[refused], reason)
        return replace(self, images=self.images[~refused], left_out=left_out, findings=(*self.findings, finding))

    def from_elsewhere(self) -> "UsedPool":
        """Such a pool has its own class shares and its own look. Adapting to those would cost accuracy."""
        return self.without(
            np.ones(len(self.images), bool), "other-source", "from another source than the labelled ones"
        )


@dataclass(frozen=True)
class Fitted:
    model: Model
    history: History
    labels_used: int
    pool: UsedPool
    solved_labels: np.ndarray | None = None

    @property
    def pseudo_labels(self) -> np.ndarray:
        """How many pool images were taken for each class."""
        return self.history.pseudo_labels.numpy() if self.solved_labels is None else self.solved_labels

    @property
    def shares(self) -> np.ndarray | None:
        """The class shares that the model was adapted to, if any."""
        return self.pool.shares if len(self.pool.images) else None


@dataclass(frozen=True)
class Learner:
    """Trains one network by one method. Recipes are made of such trainings."""

    settings: Settings
    backbone: Backbone
    classes: list[str]

    def changed(self, **values: object) -> "Learner":
        """The same learner with other run settings, such as ``seed`` or ``steps``."""
        return replace(self, settings=self.settings.changed(**values))

    def labels_only(self) -> "Learner":
        plain = Linear if self.settings.method.solved else Supervised
        return self if self.settings.method is plain else replace(self, settings=self.settings.with_method(plain))

    def without_pool(self) -> "Learner":
        """What trains where no pool image is left."""
        return self.labels_only() if self.settings.method.uses_pool() else self

    def head(self, labelled: int) -> "Learner":
        """On a pretrained backbone, a head that has all of it frozen, and is solved at once."""
        if self.settings.tuning.head_only or not self.backbone.pretrained:
            return self
        inner_layers = FACE_INNER_LAYERS * self.settings.run.face_prompts
        head = self.settings.with_method(Transductive)
        head = head.changed(tune="head", inner_layers=inner_layers)
        head = head.changed(**head.optimiser_defaults(self.backbone.architecture, on_cpu=True))
        return Learner(
            head.changed(steps=head.enough_steps(labelled, 0)), self.backbone.frozen(inner_layers), self.classes
        )

    def whole(self, pool: Images) -> UsedPool:
        """All of a pool, if the method uses one, with any class shares that the user gave."""
        given = self.settings.run.class_shares
        shares = np.array([given[name] for name in self.classes]) / sum(given.values()) if given else None
        return UsedPool(pool[: len(pool) * self.settings.method.uses_pool()], shares)

    def train(
        self,
        labelled: Images,
        pool: UsedPool | None = None,
        centred_on: Images | None = None,
        checkpoint: Path | None = None,
        title: str = "Training",
        teachings: np.ndarray | None = None,
    ) -> Fitted:
        """The features are centred on the pool, unless other images are given for that."""
        pool, backbone = pool or UsedPool(labelled[:0]), self.backbone
        if self.settings.method.solved:
            return self._solve(labelled, pool)
        learner = self if len(pool.images) else self.without_pool()
        method = learner.method(labelled.labels, len(pool.images), pool.shares, pool.temperature, teachings)
        network = self.start(labelled, pool.images if centred_on is None else centred_on)
        if method.taught and not network.head_only:  # whose bias moves too slowly to learn the pool's mix of classes
            network.classifier.bias.data -= method.task.labelled_shift().to(backbone.engine.device)
        if checkpoint and backbone.trunk.frozen:  # a checkpoint that was made on other features is of no use
            checkpoint = checkpoint.with_stem(f"{checkpoint.stem}-{backbone.trunk.fingerprint[:8]}")
        feed = self._feed(labelled, pool.images)
        average, history = fit(network, method, feed, labelled.labels, self.training(len(labelled)), checkpoint, title)
        unadapted = label_shares(labelled.labels, len(self.classes))
        mix = unadapted if pool.shares is None or not len(pool.images) else pool.shares
        return Fitted(self.model(average).with_balancing(_evening(mix, pool.temperature)), history, len(labelled), pool)

    def _solve(self, labelled: Images, pool: UsedPool) -> Fitted:
        run = self.settings.run
        solved = solve_head(self.backbone, run, self.classes, labelled, pool.images, pool.shares)
        model = self.model(solved.network).with_temperature(solved.temperature)
        model = model.with_balancing(_evening(solved.shares, solved.temperature))
        pool = replace(pool, shares=solved.shares) if run.estimate_shares else pool
        return Fitted(model, History(1, len(self.classes)), len(labelled), pool, solved.pseudo_labels)

    def names_only(self, pool: Images) -> Fitted:
        """The zero-shot classifier. Of the pool, it learns only where the middle of the features lies."""
        return Fitted(self.model(self.start(pool[:0], pool)), History(1, len(self.classes)), 0, UsedPool(pool[:0]))

    @property
    def starting_sample(self) -> int:
        """How many images give an untrained network the centre and scale of its features. Random ones have neither."""
        return _HEAD_STARTING_SAMPLE if self.settings.tuning.head_only else STARTING_SAMPLE * self.backbone.pretrained

    def start(self, labelled: Images, pool: Images) -> Network:
        """An untrained network. On pretrained features it is centred on the pool, and knows the class names."""
        run, backbone = self.settings.run, self.backbone
        network = backbone.network(len(self.classes), run.seed)
        if limit := self.starting_sample:
            shuffled = labelled[generator(run.seed, "starting sample").permutation(len(labelled))[:limit]]
            features = backbone.features(Images.join([pool[:limit], shuffled])[:limit])
            network.start_from(features, self._prior(features, shuffled))
        return network

    def _prior(self, features: torch.Tensor, labelled: Images) -> torch.Tensor | None:
        """Zero-shot weights, scaled down if the labels show that the class names mislead."""
        weights = name_weights(self.backbone, self.settings.run, self.classes, features)
        if weights is None or not len(labelled):
            return weights
        logits = (self.backbone.features(labelled) - features.mean(0))[:, : weights.shape[1]] @ weights.T
        return weights * min(1.0, 2 / fit_temperature(logits.cpu().numpy(), labelled.labels))

    def method(
        self,
        labels: np.ndarray,
        pool: int,
        shares: np.ndarray | None = None,
        temperature: float | None = None,
        teachings: np.ndarray | None = None,
    ) -> Method:
        run = self.settings.run
        task = Task(
            classes=len(self.classes),
            width=self.backbone.width,
            labelled=len(labels),
            pool=pool,
            labelled_shares=torch.from_numpy(label_shares(labels, len(self.classes))).float(),
            class_shares=None if shares is None else torch.from_numpy(shares).float(),
            mirror=run.mirror,
            batch_size=run.batch_size,
            inputs=self.settings.tuning.inputs,
            temperature=temperature,
            teachings=None if teachings is None else torch.from_numpy(teachings).float(),
        )
        with seeded(derive_seed(run.seed, "method")):
            return self.settings.method(self.settings.method_settings, task)

    def training(self, labels: int) -> RunSettings:
        """A head is a ridge-penalised probe: its decay weakens as labels accumulate."""
        run = self.settings.run
        ridge = run.ridge * self.backbone.width / labels if self.settings.tuning.head_only else 0.0
        return run.model_copy(update={"weight_decay": run.weight_decay + ridge})

    def model(self, network: Network) -> Model:
        run, data, backbone = self.settings.run, self.settings.data, self.backbone
        reading = data.model_dump(mode="json", include=set(REMEMBERED), exclude_defaults=True)
        card = Card(
            classes=self.classes,
            side=run.side,
            reading=reading | data.model_dump(mode="json", include={"pixel_range"}),
            architecture=backbone.architecture,
            tune=run.tune,
            inner_layers=run.inner_layers,
            width=backbone.width,
            precision=backbone.trunk.engine.precision,
        )
        return Model(card, backbone.trunk, network, backbone.cache)

    def _feed(self, labelled: Images, pool: Images) -> Feed:
        run = self.settings.run
        images: dict[Role, Images] = {"labelled": labelled, "pool": pool}
        if self.settings.tuning.cached:
            return CachedFeed(self.backbone.cache, images, {"labelled": run.labelled_views, "pool": run.pool_views})
        return PixelFeed(self.backbone.trunk, images)


def _evening(shares: np.ndarray, temperature: float | None = None) -> np.ndarray | None:
    """What takes a mix of classes out of logits that are calibrated by this temperature. None for an even mix."""
    return None if np.ptp(shares) < 1e-9 else -(temperature or 1.0) * np.log(shares * len(shares))
