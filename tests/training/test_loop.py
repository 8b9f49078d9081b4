import math
import signal
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from methods import toys

from fewlabel.augment.views import Weak
from fewlabel.errors import FewlabelError
from fewlabel.training import checkpoints, passes
from fewlabel.training.history import History
from fewlabel.training.loop import Trainer, batch_rows, fit
from fewlabel.training.prefetch import ViewPrefetcher


def weights(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


@pytest.mark.parametrize(("size", "total"), [(4, 10), (25, 10), (5, 1)])
def test_batches_show_all_images_equally_often(size, total):
    rows = np.concatenate([batch_rows(0, "pool", step, size, total) for step in range(total)])
    assert np.bincount(rows).tolist() == [size] * total


def test_the_seed_alone_decides_the_result():
    def result(seed):
        parts = toys.parts("fixmatch", seed=seed, dropout=0.3)
        torch.seed()
        before = torch.get_rng_state()
        average, _ = fit(*parts)
        assert torch.equal(torch.get_rng_state(), before), "the caller's generator was disturbed"
        return weights(average)

    assert torch.equal(result(1), result(1))
    assert not torch.equal(result(1), result(2))


def test_steps_are_nesterov_sgd_on_a_cosine_with_a_warm_average():
    trainer = Trainer(*toys.parts("supervised", steps=5, weight_decay=0.1, ema_decay=0.25))
    decayed = torch.cat([torch.full((p.numel(),), 0.1 * (p.ndim > 1)) for p in trainer.network.parameters()])
    expected, velocity = weights(trainer.network), 0
    average = expected
    for number in range(5):
        trainer.step(number)
        gradient = torch.cat([p.grad.flatten() for p in trainer.network.parameters()]) + decayed * expected
        velocity = 0.9 * velocity + gradient
        expected = expected - 0.03 * math.cos(7 * math.pi * number / (16 * 5)) * (gradient + 0.9 * velocity)
        average = torch.lerp(expected, average, min(0.25, (1 + number) / (10 + number)))
    torch.testing.assert_close(weights(trainer.network), expected)
    torch.testing.assert_close(weights(trainer.average.network), average)
    assert torch.equal(trainer.average.network.tail[0][1].running_var, trainer.network.tail[0][1].running_var)


@pytest.mark.parametrize(
    "setting",
    [{"optimiser": "adam"}, {"layer_decay": 0.5}, {"head_rate": 2}, {"warmup": 0.5}, {"passes": "joint"}],
    ids=str,
)
def test_each_setting_of_the_loop_has_an_effect(setting):
    usual, changed = (toys.trained("fixmatch", sure=True, **settings) for settings in ({}, setting))
    assert not torch.equal(weights(usual.network), weights(changed.network))


def test_the_split_pass_skips_rejected_views():
    trainer, sizes = Trainer(*toys.parts("fixmatch", sure=True, threshold=0.8, batch_size=16)), []
    trainer.network.tail.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    trainer.step(0)
    accepted = round(112 * trainer.history.points[0]["accepted"])
    trainer.step(1, skip_rejected=False)
    assert 0 < accepted < 100
    assert sizes == [112, 16 + 7 * math.ceil(accepted / 7), 112, 16 + 112]


@pytest.mark.parametrize(("number", "running"), [(19, False), (20, True)])
def test_split_off_targets_use_the_running_statistics_once_they_have_settled(number, running):
    trainer = toys.trained("fixmatch", steps=number)
    step = trainer.prepare(number)
    step.join(weak := step.unlabelled(trainer.method.weak))
    targets = step.targets(weak).logits
    assert all(module.training for module in trainer.network.modules())
    torch.testing.assert_close(targets, trainer.network.train(not running)(weak.inputs))


def test_sigterm_saves_a_checkpoint_and_restores_the_handlers(tmp_path):
    before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    with toys.signal_in_step(4, signal.SIGTERM), pytest.raises(KeyboardInterrupt):
        fit(*toys.parts("supervised"), tmp_path / "state")
    assert torch.load(tmp_path / "state")["done"] == 4
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == before


def test_ctrl_c_in_the_first_step_does_not_wait_for_it(tmp_path):
    with toys.signal_in_step(1), pytest.raises(KeyboardInterrupt):
        fit(*toys.parts("supervised"), tmp_path / "state")
    assert not (tmp_path / "state").exists()


def test_a_crash_resumes_from_the_last_timed_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoint, "due", True)
    parts = toys.parts("flexmatch")
    parts[1].register_forward_hook(lambda _, inputs, loss: loss * (1 / (inputs[0].number != 4)))
    with pytest.raises(ZeroDivisionError):
        fit(*parts, tmp_path / "state")
    assert torch.load(tmp_path / "state")["done"] == 4
    resumed, _ = fit(*toys.parts("flexmatch"), tmp_path / "state")
    assert torch.equal(weights(resumed), weights(fit(*toys.parts("flexmatch"))[0]))


def test_a_damaged_checkpoint_starts_again(tmp_path):
    whole, _ = fit(*toys.parts("supervised"), tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:2000])
    assert torch.equal(weights(fit(*toys.parts("supervised"), tmp_path / "state")[0]), weights(whole))


def test_divergence_is_reported():
    with pytest.raises(FewlabelError, match="learning_rate"):
        fit(*toys.parts("supervised", learning_rate=1e30))


def state(trainer):
    return trainer.network.state_dict(), trainer.method.state_dict(), trainer.history.points


def stepped(trainer):
    for number in range(trainer.settings.steps):
        trainer.step(number)
    return trainer


@pytest.mark.parametrize(
    ("name", "tune", "settings"),
    [
        ("comatch", "scratch", {}),
        ("remixmatch", "last:1", {}),
        ("mixmatch", "head", {}),
        ("fixmatch", "scratch", {"strong_view": "ctaugment"}),
    ],
)
def test_views_made_ahead_are_those_made_step_by_step(name, tune, settings):
    usual, ahead = (Trainer(*toys.parts(name, tune, sure=True, steps=9, **settings)) for _ in range(2))
    ahead.ahead = ViewPrefetcher(ahead._rows_in)
    with mock.patch.object(ahead.feed, "output", wraps=ahead.feed.output) as output:
        torch.testing.assert_close(state(stepped(ahead)), state(stepped(usual)), rtol=0, atol=0)
    assert [len(call.args[1]) for call in output.call_args_list if call.args[::2][:2] == ("labelled", Weak(True))] == [
        4,
        8 * 4,
    ]


def short_of_memory(name, rows, error=torch.OutOfMemoryError, **settings):
    """A trainer whose network runs out of memory, late in the pass, on more than that many rows with gradient."""

    def check(_, inputs):
        if len(inputs[0]) > rows and torch.is_grad_enabled():
            raise error

    trainer = Trainer(*toys.parts(name, sure=True, learning_rate=0.003, batch_size=10, **settings))
    trainer.network.tail[-1].register_forward_pre_hook(check)
    return trainer


@pytest.mark.parametrize(("name", "settings"), [("softmatch", {"momentum": 0.5}), ("vat", {"probe_step": 0.05})])
def test_micro_batches_give_the_same_training(name, settings):
    pieced, whole = (stepped(short_of_memory(name, rows, batch_norm=False, **settings)) for rows in (6, 999))
    assert (pieced.passes.micro_batch, whole.passes.micro_batch) == (5, None)
    torch.testing.assert_close(state(pieced), state(whole), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("MPS backend out of memory (MPS allocated: 8.89 GB, other allocations: 172.98 MB"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 1233125376 bytes."),
        MemoryError(),
    ],
    ids=["mps", "cpu", "python"],
)
def test_every_device_falls_back_to_micro_batches(error):
    assert stepped(short_of_memory("supervised", 6, error)).passes.micro_batch == 5


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="shapes"):
        stepped(short_of_memory("supervised", 6, RuntimeError("shapes cannot be multiplied")))


def test_a_step_keeps_no_more_than_the_memory_holds_before_any_allocation_fails(monkeypatch):
    def trained(memory):
        monkeypatch.setattr(passes, "memory_of", lambda _: memory)
        parts, sizes = toys.parts("softmatch", sure=True, learning_rate=0.003, batch_size=10, batch_norm=False), []
        parts[0].row_bytes = 10**6
        parts[0].tail.register_forward_pre_hook(lambda _, x: sizes.append(len(x[0]) * torch.is_grad_enabled()))
        return state(stepped(Trainer(*parts))), max(sizes)

    (pieced, piece), (whole, batch) = trained(44 * 10**6), trained(10**9)
    assert (piece, batch) == (8, 80)
    torch.testing.assert_close(pieced, whole, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("tune", toys.INPUTS)
def test_float16_learns(tune):
    trainer = toys.trained("fixmatch", tune, precision="float16", steps=40, optimiser="adam", learning_rate=0.02)
    assert toys.accuracy(trainer) >= 0.9


def test_a_strided_convolution_of_one_pixel_gets_its_true_gradient_in_bfloat16():
    def gradient(precision):
        network, *others = toys.parts("supervised", precision=precision)
        network.tail[-1].insert(2, last := torch.nn.Conv2d(toys.WIDTH, toys.WIDTH, 3, 2, 1))
        (trainer := Trainer(network, *others)).step(0)
        assert trainer.network.tail[0][0].stride == (2, 2)
        return last.weight.grad

    for _ in range(3):
        assert (gradient("bfloat16") - gradient("float32")).norm() < 0.05 * gradient("float32").norm()


def test_float16_keeps_small_gradients():
    def gradient(precision):
        parts = toys.parts("supervised", precision=precision)
        parts[1].register_forward_hook(lambda _, inputs, loss: loss * 1e-5)
        (trainer := Trainer(*parts)).step(0)
        return trainer.network.tail[0][0].weight.grad

    assert (gradient("float16") - gradient("float32")).norm() < 0.05 * gradient("float32").norm()


def test_float16_skips_steps_that_overflow_and_resumes_with_its_scale(tmp_path):
    def parts():
        made = toys.parts("supervised", precision="float16", steps=12, learning_rate=1e-5)
        made[1].register_forward_hook(lambda _, inputs, loss: loss * 1e4)
        return made

    with toys.signal_in_step(6), pytest.raises(KeyboardInterrupt):
        fit(*parts(), tmp_path / "state")
    assert torch.load(tmp_path / "state")["scaler"]["scale"] < 2**10
    resumed = weights(fit(*parts(), tmp_path / "state")[0])
    assert torch.equal(resumed, weights(fit(*parts())[0]))
    assert not torch.allclose(resumed, weights(parts()[0]))


def test_a_checkpoint_that_does_not_fit_into_memory_is_not_called_damaged(tmp_path):
    fit(*toys.parts("supervised"), tmp_path / "state")
    with mock.patch.object(torch, "load", side_effect=MemoryError), pytest.raises(MemoryError):
        fit(*toys.parts("supervised"), tmp_path / "state")


def test_batch_norm_counts_each_micro_batch_once_and_no_failed_pass():
    trainer = stepped(short_of_memory("pi-model", 6, steps=3))
    assert trainer.network.tail[0][1].num_batches_tracked == 3 * 2


def test_no_memory_for_any_micro_batch_is_reported():
    with pytest.raises(FewlabelError, match=r"too little free memory.*--batch-size"):
        stepped(short_of_memory("fixmatch", 1))


def test_graphs_are_refused_without_cuda():
    with pytest.raises(FewlabelError, match="needs a CUDA device"):
        Trainer(*toys.parts("supervised", launch="graphs"))


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no Apple GPU")
@pytest.mark.parametrize("tune", toys.INPUTS)
def test_apples_gpu_trains_as_the_cpu_does_and_learns_in_float16(tune):
    on_gpu, on_cpu = (toys.trained("supervised", tune, device=device).network for device in ("mps", "cpu"))
    torch.testing.assert_close(weights(on_gpu).cpu(), weights(on_cpu), rtol=1e-2, atol=1e-2)
    settings = {"device": "mps", "precision": "float16", "steps": 40, "optimiser": "adam", "learning_rate": 0.02}
    assert toys.accuracy(toys.trained("fixmatch", tune, **settings)) >= 0.9


def test_pseudo_labels_are_counted_in_images_by_the_last_that_each_got():
    history = History(steps=3, classes=3, pool=4)
    for number, (rows, labels, weights) in enumerate(
        [([0, 1, 2], [2, 2, 2], [1, 1, 1]), ([0, 1, 1], [0, 2, 2], [0.3, 1, 1]), ([2, 0], [1, 0, 1, 0], [0, 1, 0, 1])]
    ):
        given = torch.tensor(labels), torch.tensor(weights)
        step = SimpleNamespace(rows={"pool": np.array(rows)}, pseudo_labels=given, figures={}, number=number, total=3)
        step.tensor = torch.from_numpy
        history.record(step, torch.zeros(()))
    assert history.pseudo_labels.tolist() == [1, 0, 1]  # image 2 was rejected in the end, and image 3 never met
