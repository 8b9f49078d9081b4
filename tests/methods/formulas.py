"""Each method's loss as its paper writes it: one image at a time, in float64, sharing no code with the product.

A formula gets ``s`` (the settings), ``m`` (the method, for its views and heads), ``t`` (a `Turn`), and a dictionary in
which it keeps its own state between steps.
"""

import copy
import math

import numpy as np
import torch
import torch.nn.functional as F

from fewlabel.augment.views import Contrastive, Plain

C = 3


class Turn:
    """One step's views and labels, and the bare network in training mode."""

    def __init__(self, step):
        self.step, self.y, self.number, self.total = step, step.labels.tolist(), step.number, step.total

    def x(self, view):
        return self.step.labelled(view).inputs

    def u(self, view):
        return self.step.unlabelled(view).inputs

    def h(self, *inputs):
        return self.step.network.features(torch.cat(inputs)).split([len(part) for part in inputs])

    def classes(self, features):
        return self.step.network.classify(features).double().softmax(1)

    def p(self, *inputs):
        """Probabilities from one pass over all of the inputs."""
        outputs = [self.classes(features) for features in self.h(*inputs)]
        return outputs[0] if len(outputs) == 1 else outputs

    def ramp(self, s, start=0):
        risen = min(1, (self.number - start * self.total) / (s.ramp * self.total))
        return 0 if risen < 0 else risen if s.ramp_shape == "linear" else math.exp(-5 * (1 - risen) ** 2)


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def hot(label):
    return torch.eye(C, dtype=torch.float64)[label]


def entropy(target, p):
    return -p[target].log() if isinstance(target, int) else -(target * p.log()).sum()


def mean_entropy(targets, ps):
    return mean(entropy(*pair) for pair in zip(targets, ps, strict=True))


def mean_square(ps, qs):
    return mean(((p - q) ** 2).sum() / C for p, q in zip(ps, qs, strict=True))


def unit_sum(v):
    return v / v.sum()


def top(q):
    return int(q.argmax())


def weighted(weights, targets, ps):
    return sum(w * entropy(q, p) for w, q, p in zip(weights, targets, ps, strict=True)) / len(ps)


def fixed_threshold(s, qs, ps):
    return weighted([q.max() >= s.threshold for q in qs], [top(q) for q in qs], ps)


def embed(m, features, slope):
    first, _, second = m.project.layers
    z = second(F.leaky_relu(first(features), slope)).double()
    return z / z.norm(dim=1, keepdim=True)


def moved(old, new, momentum):
    return momentum * old + (1 - momentum) * new


def align(q, wanted, seen):
    return unit_sum(q * (wanted + 1e-6) / (seen + 1e-6))


def shares(m, default):
    return default if m.task.class_shares is None else m.task.class_shares


def supervised(s, m, t, state):
    return mean_entropy(t.y, t.p(t.x(getattr(m, s.labelled_view))))


def pi_model(s, m, t, state):
    on_x, qs, ps = t.p(t.x(m.weak)), list(t.p(t.u(m.weak))), list(t.p(t.u(m.weak)))
    if s.include_labelled:
        qs, ps = qs + list(t.p(t.x(m.weak))), ps + list(on_x)
    qs = qs if s.both_branches else [q.detach() for q in qs]
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * t.ramp(s) * mean_square(ps, qs)


def pseudo_label(s, m, t, state):
    ps, weight = t.p(t.u(m.weak)), s.unlabelled_weight * t.ramp(s, s.ramp_start)
    return mean_entropy(t.y, t.p(t.x(m.weak))) + weight * fixed_threshold(s, ps, ps)


def mean_teacher(s, m, t, state):
    teacher = copy.deepcopy(t.step.average).train()
    on_x, qs, ps = t.p(t.x(m.weak)), list(teacher(t.u(m.weak)).softmax(1)), list(t.p(t.u(m.weak)))
    if s.include_labelled:
        qs, ps = qs + list(teacher(t.x(m.weak)).softmax(1)), ps + list(on_x)
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * t.ramp(s) * mean_square(ps, qs)


def temporal_ensembling(s, m, t, state):
    on_x, on_u = t.p(t.x(m.weak), t.u(m.weak))
    names = [(role, row) for role in ("labelled", "pool") for row in t.step.rows[role]]
    pairs, errors = list(zip(names, [*on_x, *on_u], strict=True)), []
    for name, p in pairs:
        total, visits = state.get(name, (0, 0))
        errors.append(mean_square([p], [total / (1 - s.ensemble_decay**visits)]) if visits else 0)
    for name in set(names):
        total, visits = state.get(name, (0, 0))
        state[name] = moved(total, mean(p.detach() for n, p in pairs if n == name), s.ensemble_decay), visits + 1
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * t.ramp(s) * mean(errors)


def vat(s, m, t, state):
    v = t.u(m.weak)
    ps = t.p(v)

    def divergence(change):
        return sum((q * (q / p).log()).sum() for q, p in zip(ps.detach(), t.p(v + change), strict=True))

    def of_length(directions, relative):
        lengths = [math.sqrt(image.numel()) if m.task.inputs == "pixels" else image.norm() for image in v]
        return torch.stack([d / d.norm() * relative * length for d, length in zip(directions, lengths, strict=True)])

    d = torch.from_numpy(t.step.random("direction").standard_normal(v.shape, np.float32))
    for _ in range(s.power_iterations):
        r = of_length(d, s.probe_step).requires_grad_()
        (d,) = torch.autograd.grad(divergence(r), r)
    smoothness = divergence(of_length(d, s.epsilon / math.sqrt(3072))) / len(v)
    unlabelled = s.unlabelled_weight * t.ramp(s) * smoothness + s.entropy_weight * mean_entropy(ps, ps)
    return mean_entropy(t.y, t.p(t.x(m.weak))) + unlabelled


def weak_and_strong(m, t):
    on_x, qs, ps = t.p(t.x(m.weak), t.u(m.weak), t.u(m.strong))
    return on_x, qs.detach(), ps


def uda(s, m, t, state):
    on_x, qs, ps = weak_and_strong(m, t)
    f = t.number / t.total
    a = {"none": 1, "linear": f, "exp": math.exp(5 * (f - 1)), "log": 1 - math.exp(-5 * f)}[s.annealing]
    kept = [entropy(y, p) for y, p in zip(t.y, on_x, strict=True) if p[y] <= 1 / C + (1 - 1 / C) * a]
    unlabelled = weighted([q.max() >= s.threshold for q in qs], [unit_sum(q ** (1 / s.temperature)) for q in qs], ps)
    return sum(kept) / max(1, len(kept)) + s.unlabelled_weight * unlabelled


def fixmatch(s, m, t, state):
    on_x, qs, ps = weak_and_strong(m, t)
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * fixed_threshold(s, qs, ps)


def flexmatch(s, m, t, state):
    on_x, qs, ps = weak_and_strong(m, t)
    table = state.setdefault("table", [None] * m.task.pool)
    counts = [table.count(c) for c in range(C)]
    beta = [count / max(*counts, table.count(None) if s.threshold_warmup else 0, 1) for count in counts]
    mask = [q.max() >= s.threshold * beta[top(q)] / (2 - beta[top(q)]) for q in qs]
    for row, q in zip(t.step.rows["pool"], qs, strict=True):
        if q.max() >= s.threshold:
            table[row] = top(q)
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * weighted(mask, [top(q) for q in qs], ps)


def freematch(s, m, t, state):
    on_x, qs, ps = weak_and_strong(m, t)
    confidences = [float(q.max()) for q in qs]
    level = mean(confidences) if s.threshold_follows == "mean" else np.quantile(confidences, 0.8)
    g = state["g"] = min(s.threshold_cap, moved(state.get("g", 1 / C), level, s.momentum))
    seen = state["seen"] = moved(state.get("seen", 1 / C), mean(qs), s.momentum)
    counted = state["counted"] = moved(state.get("counted", 1 / C), mean(hot(top(q)) for q in qs), s.momentum)
    mask = [q.max() >= g * seen[top(q)] / seen.max() for q in qs]
    fairness = 0
    if accepted := [p for p, kept in zip(ps, mask, strict=True) if kept]:
        histogram = mean(hot(top(p)) for p in accepted)
        ratio = torch.stack([p / h if h else 0 * p for p, h in zip(mean(accepted), histogram, strict=True)])
        fairness = (unit_sum(seen / counted) * (unit_sum(ratio) + 1e-12).log()).sum()
    unlabelled = s.unlabelled_weight * weighted(mask, [top(q) for q in qs], ps)
    return mean_entropy(t.y, on_x) + unlabelled + s.fairness_weight * fairness


def softmatch(s, m, t, state):
    on_x, qs, ps = weak_and_strong(m, t)
    seen = state["seen"] = moved(state.get("seen", mean(qs)), mean(qs), s.momentum)
    confidences = [float((align(q, shares(m, 1 / C), seen) if s.alignment else q).max()) for q in qs]
    centre = state["centre"] = moved(state.get("centre", 1 / C), mean(confidences), s.momentum)
    variance = state["variance"] = moved(state.get("variance", 1), np.var(confidences, ddof=1), s.momentum)
    weights = [math.exp(-(min(0, k - centre) ** 2) / (2 * variance / s.steepness**2)) for k in confidences]
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * weighted(weights, [top(q) for q in qs], ps)


def balanced(s, m, ps, state, full_pace_rows=1):
    wanted, offsets = shares(m, m.task.labelled_shares), state.get("offsets", torch.zeros(C))
    qs = [unit_sum(p ** (1 / s.temperature) * offsets.exp()) for p in ps.detach()]
    rate = 0.3 * min(1, len(qs) / full_pace_rows)
    state["offsets"] = offsets + rate * ((1 - mean(qs) / wanted).clamp(min=-1) - s.slack * offsets)
    return qs


def noisy_student(s, m, t, state):
    taught = m.task.teachings.double().softmax(1)
    for _ in range(0 if t.number else 40):
        balanced(s, m, taught, state, 256)
    ps = taught[t.step.rows["pool"]]
    if s.own_share:
        ps = ps ** (1 - s.own_share) * t.step.average(t.u(m.weak)).double().softmax(1) ** s.own_share
    on_x, on_strong = t.p(t.x(m.weak), t.u(m.strong))
    weight = s.unlabelled_weight * min(max(math.sqrt(m.task.pool / m.task.labelled), 1), 5)
    return mean_entropy(t.y, on_x) + weight * mean_entropy(balanced(s, m, ps, state, 256), on_strong)


def self_training(s, m, t, state):
    on_x, ps = t.p(t.x(m.weak), t.u(Plain()))
    qs = balanced(s, m, ps, state)
    return mean_entropy(t.y, on_x) + s.unlabelled_weight * min(1, t.number / (s.ramp * t.total)) * mean_entropy(qs, ps)


def mix(s, t, x, views, qs):
    """Predictions and targets of the mostly labelled mixtures, and of the others."""
    images, targets = [image for batch in (x, *views) for image in batch], [*map(hot, t.y), *qs * len(views)]
    draw = t.step.random("mixing")
    partners = draw.permutation(len(images))
    drawn = draw.beta(s.mixup_alpha, s.mixup_alpha, len(images) if s.mix_each_image else 1)
    own = np.broadcast_to(np.maximum(drawn, 1 - drawn), len(images)).tolist()
    ps = t.p(torch.stack([moved(images[i], images[j], own[i]) for i, j in enumerate(partners)]))
    targets = [moved(targets[i], targets[j], own[i]) for i, j in enumerate(partners)]
    return (targets[: len(x)], ps[: len(x)]), (targets[len(x) :], ps[len(x) :])


def mixmatch(s, m, t, state):
    views = [t.u(m.weak) for _ in range(s.weak_views)]
    qs = [unit_sum(q ** (1 / s.temperature)) for q in mean(t.p(view).detach() for view in views)]
    labelled, others = mix(s, t, t.x(m.weak), views, qs)
    return mean_entropy(*labelled) + s.unlabelled_weight * t.ramp(s) * mean_square(*others)


def anchored(s, m, t, state, weak):
    rs = t.p(weak).detach()
    window = state.setdefault("window", [1 / C] * 128)
    state["moving"] = moved(state.get("moving", mean(rs)), mean(rs), s.momentum)
    seen = mean(window[-128:]) if s.alignment == "window" else state["moving"]
    window.append(mean(rs))
    rs = rs if s.alignment == "none" else [align(r, shares(m, m.task.labelled_shares), seen) for r in rs]
    return [unit_sum(r ** (1 / s.temperature)) for r in rs]


def rotation(m, t, images):
    quarters = [(4 * i // len(images) - t.number) % 4 for i in range(len(images))]
    (features,) = t.h(torch.stack([image.rot90(k, (1, 2)) for image, k in zip(images, quarters, strict=True)]))
    return mean_entropy(quarters, m.rotation.head(features).softmax(1))


def remixmatch(s, m, t, state):
    weak, strong = t.u(m.weak), [t.u(m.strong) for _ in range(s.strong_views)]
    qs = anchored(s, m, t, state, weak)
    labelled, others = mix(s, t, t.x(getattr(m, s.labelled_view)), [*strong, weak], qs)
    ramped = s.unlabelled_weight * mean_entropy(*others) + s.unmixed_weight * mean_entropy(qs, t.p(strong[0]))
    return mean_entropy(*labelled) + t.ramp(s) * ramped + s.rotation_weight * rotation(m, t, strong[0])


def contrast(zs, temperature, attraction, divide_by="weight"):
    """``attraction(j, k)`` is between two different images. The two views of one image attract with weight 1."""
    count, losses = len(zs) // 2, []
    for a, z in enumerate(zs):
        others = [b for b in range(len(zs)) if b != a]
        scores = (zs[others] @ z / temperature).exp()
        weights = torch.tensor([1.0 if a % count == b % count else attraction(a % count, b % count) for b in others])
        divisor = weights.sum() if divide_by == "weight" else weights.count_nonzero()
        losses.append(entropy(weights, unit_sum(scores)) / divisor)
    return mean(losses)


def unmixmatch(s, m, t, state):
    weak, strong = t.u(m.weak), [t.u(m.strong), t.u(m.strong)]
    contrastive = contrast(embed(m, torch.cat(t.h(*strong)), 0), s.contrastive_temperature, lambda j, k: 0)
    labelled, _ = mix(s, t, t.x(getattr(m, s.labelled_view)), [*strong, weak], anchored(s, m, t, state, weak))
    return mean_entropy(*labelled) + s.contrastive_weight * contrastive + s.rotation_weight * rotation(m, t, strong[0])


def four_views(s, m, t):
    second = m.strong if s.second_view == "strong" else Contrastive(True, s.smallest_area)
    features = t.h(t.x(m.weak), t.u(m.weak), t.u(m.strong), t.u(second))
    return [t.classes(part) for part in features], [embed(m, part, 0.1) for part in features]


def comatch(s, m, t, state):
    (on_x, on_weak, ps, _), (z_x, z_weak, z_strong, z_second) = four_views(s, m, t)
    means, bank = state.setdefault("means", []), state.setdefault("bank", [])
    means.append(mean(on_weak.detach()))
    qs = rs = [align(r, shares(m, 1 / C), mean(means[-s.alignment_window :])) for r in on_weak.detach()]
    size = s.bank_batches * (len(on_x) + len(ps))
    if len(bank) >= size:
        keys, values = (torch.stack(column) for column in zip(*bank[-size:], strict=True))
        near = [unit_sum((keys @ z / s.contrastive_temperature).exp()) @ values for z in z_weak.detach()]
        qs = [moved(r, other, s.own_share) for r, other in zip(rs, near, strict=True)]
    bank += [*zip(z_weak.detach(), rs, strict=True), *zip(z_x.detach(), map(hot, t.y), strict=True)]
    graph = torch.tensor([[1 if j == k else float(a @ b) for k, b in enumerate(qs)] for j, a in enumerate(qs)])
    graph[graph < s.graph_threshold] = 0
    picks = [unit_sum((z_second @ z / s.contrastive_temperature).exp()) for z in z_strong]
    unlabelled = s.unlabelled_weight * weighted([q.max() >= s.threshold for q in qs], qs, ps)
    return mean_entropy(t.y, on_x) + unlabelled + s.contrastive_weight * mean_entropy(map(unit_sum, graph), picks)


def ccssl(s, m, t, state):
    (on_x, qs, ps, _), (_, _, *views) = four_views(s, m, t)
    confidences, labels = [float(q.max()) for q in qs.detach()], [top(q) for q in qs]

    def attraction(j, k):
        inside = labels[j] == labels[k] and min(confidences[j], confidences[k]) >= s.push_threshold
        return confidences[j] * confidences[k] if inside else 0

    contrastive = contrast(torch.cat(views), s.contrastive_temperature, attraction, s.divide_by)
    unlabelled = s.unlabelled_weight * fixed_threshold(s, qs, ps)
    return mean_entropy(t.y, on_x) + unlabelled + s.contrastive_weight * contrastive
