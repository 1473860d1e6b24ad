"""What is minimised and how: the objective, the optimizer and its learning rate. Both engines use them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import keras
from keras import ops

from filmgate.config import ScheduleConfig, TrainConfig
from filmgate.config.defaults import Plan
from filmgate.models import Tensor, VideoModel
from filmgate.models.teacher import Teacher


@dataclass(frozen=True)
class Objective:
    model: keras.Model
    """A `VideoModel`, or the model of a fine-tuning."""
    config: TrainConfig
    teacher: Teacher | None = None

    def __call__(self, batch: Mapping[str, Tensor]) -> Tensor:
        penalties = [layer.penalty() for layer in self.model.lookups]
        penalties += [self.config.l2 / 2 * ops.sum(ops.square(each)) for each in self.model.kernels if self.config.l2]
        loss = self.model.fit_loss(batch, self.config.label_smoothing, *([self.teacher(batch)] if self.teacher else []))
        # They add to the gradient alone, so that the loss shown compares with the validate split's.
        return loss + sum(penalty - ops.stop_gradient(penalty) for penalty in penalties)


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """The rate at a step, counted from 0."""

    def __init__(self, config: ScheduleConfig, plan: Plan) -> None:
        self.config, self.plan = config, plan

    def __call__(self, step: Tensor) -> Tensor:
        step, warmup, scale = ops.cast(step, "float32"), self.plan.warmup_steps, self.plan.rate_scale
        rate = self.plan.learning_rate * self._decay(ops.maximum(step, float(warmup)))
        warmed = ops.minimum(step / warmup, 1.0) if warmup else 1.0
        if scale > 1:
            # From one device's rate up to that of them all.
            return rate * (1 + (scale - 1) * warmed**2)
        return self.config.warmup_from * (1 - warmed) + rate * warmed

    def _decay(self, step: Tensor) -> Tensor:
        config, plan = self.config, self.plan
        match plan.decay:
            case "cosine":
                done = (step - plan.warmup_steps) / max(1, plan.steps - plan.warmup_steps)
                return (1 + ops.cos(math.pi * ops.minimum(done, 1.0))) / 2
            case "exponential":
                return config.decay_rate ** ((step - config.decay_offset) / (config.decay_steps or plan.epoch_steps))
            case "piecewise":
                return config.decay_rate ** sum(ops.cast(step >= edge, "float32") for edge in config.boundaries)
        return ops.ones_like(step)


def make_optimizer(config: TrainConfig, plan: Plan, model: VideoModel) -> keras.optimizers.Optimizer:
    shared = {
        "learning_rate": Schedule(config.schedule, plan),
        "weight_decay": plan.weight_decay or None,
        "global_clipnorm": config.clip_norm,
        "use_ema": plan.ema > 0,
        "ema_momentum": plan.ema,
    }
    if config.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(momentum=config.momentum, **shared)
    else:
        optimizer = keras.optimizers.Adam(
            beta_1=config.momentum, beta_2=config.adam_beta_2, epsilon=config.adam_epsilon, **shared
        )
    decayed = set(map(id, model.kernels))
    optimizer.exclude_from_weight_decay([each for each in model.trainable_weights if id(each) not in decayed])
    optimizer.build(model.trainable_weights)
    return optimizer


def kept_weights(model: VideoModel, optimizer: keras.optimizers.Optimizer) -> list[keras.Variable]:
    """The model's weights, each replaced by its moving average if there is one."""
    if not optimizer.use_ema:
        return list(model.weights)
    moving = [each for each in optimizer.variables if each.name.endswith("_average")]
    averages = dict(zip(map(id, model.trainable_weights), moving, strict=True))
    return [averages.get(id(weight), weight) for weight in model.weights]
