"""CTAugment's scores, and the probes that teach them."""

import torch
from torch import Tensor, nn

from fewlabel.algorithms.step import Step
from fewlabel.augment.ctaugment import CTAugment, initial_scores, updated_scores


class LearnedAugmentation(nn.Module):
    scores: Tensor

    def __init__(self, mirror: bool, cutout: bool) -> None:
        super().__init__()
        self.probe, self.cutout = CTAugment.probe(mirror), cutout
        self.register_buffer("scores", torch.from_numpy(initial_scores()))

    @torch.no_grad()
    def forward(self, step: Step) -> CTAugment:
        """Score random changes of the labelled batch with the weight average, and return this step's strong view."""
        probed = step.labelled(self.probe)
        matches = step.averaged(probed).softmax(1).gather(1, step.labels[:, None])[:, 0]
        uniforms = probed.uniforms[:, : self.probe.draws]
        scores = updated_scores(self.scores.cpu().numpy(), self.probe, uniforms, matches.cpu().numpy())
        self.scores.copy_(torch.from_numpy(scores))
        return CTAugment.from_scores(self.probe.mirror, scores, self.cutout)
