"""The settings of the training loop."""

from typing import Literal

from pydantic import BaseModel, Field


class TrainingSettings(BaseModel, frozen=True, extra="forbid"):
    seed: int = Field(0, ge=0, description="decides the label draw, the pool sample and every draw of training")
    steps: int = Field(1000, ge=1, description="training steps")
    batch_size: int = Field(32, ge=2, description="labelled images in a batch")
    passes: Literal["split", "joint"] = Field("split", description="targets in a pass of their own, or as published")
    launch: Literal["auto", "eager", "graphs", "compiled"] = Field(
        "auto", description="how a GPU runs the network: kernel by kernel, as CUDA graphs, or as compiled graphs"
    )
    mirror: bool = Field(True, description="whether augmentation may mirror an image")
    labelled_views: int = Field(2, ge=1, description="cached draws of each view of a labelled image")
    pool_views: int = Field(2, ge=1, description="cached draws of each view of a pool image")
    optimiser: Literal["sgd", "adam", "adamw"] = Field("sgd", description="sgd and adam add decay to the gradient")
    learning_rate: float = Field(0.03, gt=0, description="peak learning rate")
    weight_decay: float = Field(5e-4, ge=0, description="on convolution and linear weights only")
    layer_decay: float = Field(1.0, gt=0, le=1, description="learning rate of a block relative to the next one's")
    head_rate: float = Field(1.0, gt=0, description="learning rate of the heads relative to the tail's")
    warmup: float = Field(0.0, ge=0, lt=1, description="share of the steps in which the learning rate rises")
    ema_decay: float = Field(0.999, ge=0, lt=1, description="limit of the weight average's decay")
