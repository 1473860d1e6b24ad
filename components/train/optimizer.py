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
    """What training minimises. Called on a batch, it returns the scalar loss."""

    model: keras.Model
    """A `VideoModel`, or the model of a fine-tuning."""
    config: TrainConfig
    teacher: Teacher | None = None

    def __call__(self, batch: Mapping[str, Tensor]) -> Tensor:
        penalties = [layer.penalty() for layer in self.model.lookups]
        if self.config.l2:
            penalties += [self.config.l2 / 2 * ops.sum(ops.square(kernel)) for kernel in self.model.kernels]
        if self.teacher:
            loss = self.model.fit_loss(batch, self.config.label_smoothing, self.teacher(batch))
        else:
            loss = self.model.fit_loss(batch, self.config.label_smoothing)
        # The penalties add to the gradient alone, so that the loss shown compares with the validate split's.
        return loss + sum(penalty - ops.stop_gradient(penalty) for penalty in penalties)


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """The learning rate at a step, counted from 0: a warm-up, and then the plan's decay."""

    def __init__(self, config: ScheduleConfig, plan: Plan) -> None:
        self.config = config
        self.plan = plan

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        warmup = self.plan.warmup_steps
        rate = self.plan.learning_rate * self._decay(ops.maximum(step, float(warmup)))
        warmed = ops.minimum(step / warmup, 1.0) if warmup else 1.0
        if self.plan.rate_scale > 1:
            # From one device's rate up to that of them all.
            return rate * (1 + (self.plan.rate_scale - 1) * warmed**2)
        return self.config.warmup_from * (1 - warmed) + rate * warmed

    def _decay(self, step: Tensor) -> Tensor:
        """The factor on the learning rate at a step after the warm-up."""
        config = self.config
        plan = self.plan
        match plan.decay:
            case "cosine":
                done = (step - plan.warmup_steps) / max(1, plan.steps - plan.warmup_steps)
                return (1 + ops.cos(math.pi * ops.minimum(done, 1.0))) / 2
            case "exponential":
                period = config.decay_steps or plan.epoch_steps
                return config.decay_rate ** ((step - config.decay_offset) / period)
            case "piecewise":
                boundaries_passed = sum(ops.cast(step >= boundary, "float32") for boundary in config.boundaries)
                return config.decay_rate**boundaries_passed
        return ops.ones_like(step)


def make_optimizer(config: TrainConfig, plan: Plan, model: VideoModel) -> keras.optimizers.Optimizer:
    """The config's optimizer, built for the model's weights. Weight decay acts on the model's `kernels` alone."""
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
    decayed = {id(kernel) for kernel in model.kernels}
    optimizer.exclude_from_weight_decay([weight for weight in model.trainable_weights if id(weight) not in decayed])
    optimizer.build(model.trainable_weights)
    return optimizer


def kept_weights(model: VideoModel, optimizer: keras.optimizers.Optimizer) -> list[keras.Variable]:
    """The weights to validate and to store: the model's, each replaced by its moving average if it has one."""
    if not optimizer.use_ema:
        return list(model.weights)
    averages = [variable for variable in optimizer.variables if variable.name.endswith("_average")]
    average_of = {id(weight): average for weight, average in zip(model.trainable_weights, averages, strict=True)}
    return [average_of.get(id(weight), weight) for weight in model.weights]
