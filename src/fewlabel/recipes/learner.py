"""Fitting one model to some labelled and unlabelled images, as the plan says."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from fewlabel.algorithms.base import Method, Task
from fewlabel.algorithms.self_training import SelfTraining
from fewlabel.algorithms.step import Feed, Role
from fewlabel.algorithms.supervised import Supervised
from fewlabel.analysis.calibration import fit_temperature, match_temperature
from fewlabel.analysis.shares import label_shares
from fewlabel.data.images import Images
from fewlabel.model.card import REMEMBERED, Card
from fewlabel.model.classifier import Model
from fewlabel.networks.network import Network
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.defaults import pool_batch, teacher_settings
from fewlabel.recipes.pool_study import PoolStudy, study_pool
from fewlabel.recipes.settings import RunSettings, Settings
from fewlabel.runtime.seeds import derive_seed, generator
from fewlabel.training.feeds import CachedFeed, PixelFeed
from fewlabel.training.history import History
from fewlabel.training.loop import fit

STARTING_SAMPLE = 256
"""Images from which a pretrained network that is tuned gets its centre and scale. A head takes more."""
_HEAD_STARTING_SAMPLE = 8192


@dataclass(frozen=True)
class Fitted:
    model: Model
    history: History
    labels_used: int
    study: PoolStudy
    """The pool as it was used."""


@dataclass(frozen=True)
class Learner:
    """It reads no labels but those passed to ``fit``, so any that are held out stay unseen."""

    settings: Settings
    backbone: Backbone
    classes: list[str]

    def changed(self, **values: object) -> "Learner":
        """The same learner with other run settings, such as ``seed`` or ``steps``."""
        return replace(self, settings=self.settings.changed(**values))

    def labels_only(self) -> "Learner":
        """The baseline: the same network, augmentation of the labelled images, optimiser and steps."""
        if self.settings.method is Supervised:
            return self
        return replace(self, settings=self.settings.with_method(Supervised))

    def teacher(self, labelled: int) -> "Learner":
        """What studies the pool: on a pretrained backbone, a head that has all of it frozen."""
        if self.settings.run.tune == "head" or not self.backbone.pretrained:
            return self
        settings = teacher_settings(self.settings.with_method(SelfTraining), self.backbone.architecture, labelled)
        return Learner(settings, self.backbone.frozen(settings.run.inner_layers), self.classes)

    def fit(
        self, labelled: Images, pool: Images | None = None, checkpoint: Path | None = None, title: str = "Training"
    ) -> Fitted:
        run, method = self.settings.run, self.settings.method
        pool = pool if pool is not None and method.uses_pool() else labelled[:0]
        study = PoolStudy(pool, self._given_shares())
        if len(pool) and (run.screen_pool or run.estimate_shares or method.taught):
            study = study_pool(self.teacher(len(labelled)), labelled, study, method.taught)
        if method.taught and study.teacher:
            return self._teach(labelled, pool, study, checkpoint, title)
        return self.train(labelled, study, study.pool, checkpoint, title)

    def _teach(self, labelled: Images, pool: Images, study: PoolStudy, checkpoint: Path | None, title: str) -> Fitted:
        """Train a student, and make it as confident as its teacher of images that it has not learnt.

        That calibrates it at no cost in labels. If all of ``pool`` was refused, its time goes to the labels.
        """
        assert study.teacher
        run, used = self.settings.run, len(study.pool)
        apart = min(STARTING_SAMPLE, used // 5)
        sample = study.pool[:apart] if apart else pool[:STARTING_SAMPLE]
        labels = label_shares(labelled.labels, len(self.classes))
        shift = np.log(study.shares / labels) if study.shares is not None and used else 0.0
        taught = replace(study, pool=study.pool[apart:])
        learner = self if used else self.changed(steps=run.steps * (1 + pool_batch(self.settings) // run.batch_size))
        fitted = learner.train(labelled, taught, sample[:apart], checkpoint, title, study.teacher(taught.pool) + shift)
        temperature = match_temperature(fitted.model.logits(sample), study.teacher(sample) + shift)
        return replace(fitted, model=fitted.model.with_temperature(temperature), study=study)

    def train(
        self,
        labelled: Images,
        study: PoolStudy,
        centred_on: Images,
        checkpoint: Path | None = None,
        title: str = "Training",
        teachings: np.ndarray | None = None,
    ) -> Fitted:
        """One training, on a pool that has been studied."""
        pool, backbone = study.pool, self.backbone
        learner = self.labels_only() if self.settings.method.uses_pool() and not len(pool) else self
        method = learner.method(labelled.labels, len(pool), study.shares, study.temperature, teachings)
        network, feed = self.start(labelled, centred_on), self._feed(labelled, pool)
        if method.taught and not network.head_only:  # whose bias moves too slowly to learn the pool's mix of classes
            network.classifier.bias.data -= method.task.labelled_shift().to(backbone.engine.device)
        if checkpoint and backbone.trunk.frozen:  # a checkpoint that was made on other features is of no use
            checkpoint = checkpoint.with_stem(f"{checkpoint.stem}-{backbone.trunk.fingerprint[:8]}")
        average, history = fit(network, method, feed, labelled.labels, self.training(len(labelled)), checkpoint, title)
        return Fitted(self.model(average), history, len(labelled), study)

    def start(self, labelled: Images, pool: Images) -> Network:
        """An untrained network. On pretrained features it is centred on the pool, and knows the class names."""
        run, backbone = self.settings.run, self.backbone
        network = backbone.network(len(self.classes), run.seed)
        if backbone.pretrained or network.head_only:
            limit = _HEAD_STARTING_SAMPLE if network.head_only else STARTING_SAMPLE
            shuffled = labelled[generator(run.seed, "starting sample").permutation(len(labelled))[:limit]]
            features = backbone.features(Images.join([pool[:limit], shuffled])[:limit])
            network.start_from(features, self._prior(features, shuffled))
        return network

    def _prior(self, features: torch.Tensor, labelled: Images) -> torch.Tensor | None:
        """Zero-shot weights, scaled down if the labels show that the class names mislead."""
        run = self.settings.run
        if not run.name_prior or self.backbone.zero_shot is None:
            return None
        weights = self.backbone.zero_shot.weights(self.classes, features, run.face_prompts)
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
            inputs="features" if run.tune == "head" else "activations" if run.cached else "pixels",
            temperature=temperature,
            teachings=None if teachings is None else torch.from_numpy(teachings).float(),
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive_seed(run.seed, "method"))
            return self.settings.method(self.settings.method_settings, task)

    def training(self, labels: int) -> RunSettings:
        """A head is a ridge-penalised probe: its decay weakens as labels accumulate."""
        run = self.settings.run
        ridge = run.ridge * self.backbone.width / labels if run.tune == "head" else 0.0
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
        if run.cached:
            return CachedFeed(self.backbone.cache, images, {"labelled": run.labelled_views, "pool": run.pool_views})
        return PixelFeed(self.backbone.trunk, images)

    def _given_shares(self) -> np.ndarray | None:
        given = self.settings.run.class_shares
        return np.array([given[name] for name in self.classes]) / sum(given.values()) if given else None
