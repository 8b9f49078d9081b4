"""A GPU's steps against the CPU's, and its fast ways against its plain ones."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from methods import toys
from torch import nn

from fewlabel.algorithms.base import Method, PoolSettings
from fewlabel.algorithms.registry import METHODS
from fewlabel.augment.ctaugment import CTAugment
from fewlabel.augment.views import Contrastive, Strong, Turned, Weak
from fewlabel.errors import FewlabelError
from fewlabel.networks.small import wide_resnet
from fewlabel.training import feeds, passes
from fewlabel.training.loop import Trainer, fit, step_seconds

pytestmark = pytest.mark.usefixtures("exact")
every_method = pytest.mark.parametrize("name", METHODS)
USUAL = {"device": "cuda", "sure": True, "learning_rate": 0.003}


@contextmanager
def never_waiting():
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def trained(name, tune="scratch", change=lambda network: None, **settings):
    probe = {"probe_step": 0.05} if name == "vat" else {}  # the usual one magnifies rounding
    parts = toys.parts(name, tune, **USUAL | probe | settings)
    change(parts[0])
    trainer = Trainer(*parts)
    for number in range(trainer.settings.steps):
        trainer.step(number, skip_rejected=False)  # which a GPU never does
    return trainer


def assert_alike(*trainers, atol=1e-4):
    states = [
        (t.network.state_dict(), t.average.network.state_dict(), t.method.state_dict(), t.history.points)
        for t in trainers
    ]
    torch.testing.assert_close(*states, rtol=1e-3, atol=atol, check_device=False)


@pytest.mark.parametrize(
    "view",
    [Strong(True), Strong(True, "levelled"), Turned(Weak(True), 1), Contrastive(True), CTAugment.probe(True)],
    ids=lambda view: type(view).__name__,
)
def test_views_are_the_cpus_and_do_not_wait(view):
    rng = np.random.default_rng(0)
    images = torch.from_numpy(rng.integers(20, 230, (400, 32, 32, 3), np.uint8)).permute(0, 3, 1, 2)
    uniforms, on_gpu = rng.random((400, view.draws), np.float32), images.cuda()
    with never_waiting():
        got = view(on_gpu, uniforms)
    differences = (got.cpu().int() - view(images, uniforms)).abs()
    assert differences.max() <= (1 if isinstance(view, Contrastive) else 0)  # the hue's division rounds otherwise


@every_method
@pytest.mark.parametrize("tune", toys.INPUTS)
def test_a_method_trains_as_on_the_cpu(name, tune):
    if name == "vat":  # whose random directions each device draws itself
        assert toys.accuracy(trained(name, tune, steps=40, sure=False, optimiser="adam", learning_rate=0.02)) >= 0.9
    else:  # a trunk's output is rounded to float16
        assert_alike(trained(name, tune), trained(name, tune, device="cpu"), atol=1e-3 if tune == "scratch" else 1e-2)


@every_method
@pytest.mark.parametrize(
    ("tune", "precision"), [("scratch", "float32"), ("last:1", "bfloat16"), ("scratch", "float16")]
)
def test_graphs_change_nothing(name, tune, precision):
    """The split pass changes its batch norm's mode in step 20."""
    settings = {"steps": 25, "dropout": 0.2, "precision": precision}
    replayed = trained(name, tune, launch="graphs", **settings)
    assert replayed.passes.graphs.replays > 15
    assert_alike(replayed, trained(name, tune, launch="eager", **settings))


@every_method
@pytest.mark.parametrize("tune", ["scratch", "head"])
def test_steps_do_not_wait_for_the_device(name, tune):
    trainer = Trainer(*toys.parts(name, tune, **USUAL, steps=5000, precision="bfloat16"))
    for number in range(28, 32):
        trainer.step(number)
    with never_waiting():
        for number in range(32, 64):
            trainer.step(number)
    assert (trainer.passes.graphs is None) == (tune == "head")


@pytest.mark.parametrize(
    ("name", "settings"),
    [("flexmatch", {}), ("mean-teacher", {"optimiser": "adamw"}), ("remixmatch", {"strong_view": "ctaugment"})],
)
def test_resume_is_exact(name, settings, tmp_path):
    def run(checkpoint):
        parts = toys.parts(name, **USUAL, dropout=0.2, steps=12, launch="graphs", **settings)
        before = torch.cuda.get_rng_state()
        average, history = fit(*parts, checkpoint)
        assert torch.equal(torch.cuda.get_rng_state(), before), "the caller's generator was disturbed"
        return average.state_dict(), parts[1].state_dict(), history.points, history.pseudo_labels

    with toys.signal_in_step(6), pytest.raises(KeyboardInterrupt):
        run(tmp_path / "state")
    torch.testing.assert_close(run(tmp_path / "state"), run(None), rtol=0, atol=0)


@pytest.mark.parametrize("tune", toys.INPUTS)
def test_what_does_not_fit_is_streamed_alike(tune, monkeypatch):
    monkeypatch.setattr(feeds, "_GPU_SHARE", 1)
    resident = trained("fixmatch", tune)
    monkeypatch.setattr(feeds, "_GPU_SHARE", 0)
    streamed = trained("fixmatch", tune)
    for trainer, held in [(resident, True), (streamed, False)]:
        tables = [entry if tune == "scratch" else entry[0] for entry in trainer.feed._tables.values()]
        assert {table.held is not None for table in tables} == {held}
    assert_alike(resident, streamed, atol=0)


@pytest.mark.parametrize("name", ["fixmatch", "mean-teacher", "vat"])
def test_compiled_passes_train_alike(name, monkeypatch, capsys):
    monkeypatch.setattr(passes, "SETTLED", 21)
    assert_alike(*(trained(name, steps=26, launch=launch) for launch in ("compiled", "eager")))
    assert "cannot" not in capsys.readouterr().err


def test_a_missing_compiler_leaves_plain_graphs(monkeypatch, capsys):
    def broken(*_):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(passes, "SETTLED", 2)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: broken)
    trainer = trained("supervised", launch="compiled")
    assert "cannot be compiled" in capsys.readouterr().err
    assert trainer.passes.graphs.replays
    assert_alike(trainer, trained("supervised", launch="eager"))


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * (1 + self.calls % 3)


class Waiting(nn.Module):
    def forward(self, x):
        return x / 2 if x.mean() > 0 else x


@pytest.mark.parametrize(
    ("change", "launch"),
    [
        (lambda network: network.tail.append(Counting()), "auto"),
        (lambda network: network.tail.append(Waiting()), "graphs"),
        (lambda network: network.tail.register_forward_hook(lambda _, __, out, c=Counting(): c(out)), "graphs"),  # noqa: B008
    ],
    ids=["counts", "waits", "hooked"],
)
def test_a_users_network_that_cannot_be_replayed_is_not(change, launch):
    assert_alike(*(trained("supervised", change=change, steps=102, launch=way) for way in (launch, "eager")))


class Unusual(Method):
    """Branches on the host, selects a varying number of rows, and goes backward through one pass twice."""

    Settings, twice_differentiated = PoolSettings, False

    def loss(self, step):
        inputs = step.unlabelled(self.weak).inputs.clone().requires_grad_()
        (labelled,), (pool,) = step.forward(step.labelled(self.weak)), step.run(inputs)
        first, second = (
            torch.autograd.grad(score.sum(), inputs, retain_graph=True, create_graph=self.twice_differentiated)[0]
            for score in pool.logits.T[:2]
        )
        loss = step.labelled_loss(labelled.logits) + (first - second).square().sum() * pool.logits.square().mean()
        if step.number % 2:
            loss = loss + step.frozen(inputs[: 2 + step.number]).logits.square().mean()
        return loss


class Penalised(Unusual):
    twice_differentiated = True


@pytest.mark.parametrize("method", [Unusual, Penalised])
def test_a_users_method_gets_the_same_results(method):
    replayed, eager = (trained(method, launch=launch, steps=8, learning_rate=1e-4) for launch in ("graphs", "eager"))
    assert bool(replayed.passes.graphs.replays) == (method is Unusual)
    assert_alike(replayed, eager)


@pytest.fixture
def allow():
    def limit(mebibytes):
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + (mebibytes << 20)
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_too_little_memory_gives_micro_batches_and_then_a_message(allow):
    def widen(network):  # to about 50 MiB of activations for each image
        network.tail.insert(
            0, nn.Sequential(nn.Conv2d(3, 3, 1), nn.Upsample(1024), nn.Tanh(), nn.AvgPool2d(128)).cuda()
        )

    settings = {"change": widen, "batch_norm": False, "momentum": 0.5, "launch": "graphs"}
    whole = trained("softmatch", **settings | {"launch": "eager"})
    allow(500)
    pieced = trained("softmatch", **settings)
    assert 4 <= pieced.passes.micro_batch < 32
    assert_alike(pieced, whole)
    allow(30)
    with pytest.raises(FewlabelError, match="too little free memory"):
        trained("softmatch", **settings)


def test_a_real_network_trains_the_same_twice_at_the_default_flags():
    def change(network):
        network.tail = nn.Sequential(*wide_resnet(2), nn.Linear(128, toys.WIDTH))
        network.to("cuda", memory_format=torch.channels_last)

    with torch.backends.cudnn.flags(enabled=True):
        settings = {"change": change, "precision": "bfloat16", "batch_size": 32, "launch": "graphs"}
        torch.testing.assert_close(
            *(trained("fixmatch", **settings).network.state_dict() for _ in range(2)), rtol=0, atol=0
        )


def test_a_plan_can_time_a_step():
    assert 0 < step_seconds(*toys.parts("fixmatch", **USUAL, steps=2**20), patience=0.01) < 5
