"""A search for the settings that do best on the validate split."""

import gc
import math
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.samplers import PartialFixedSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.errors import InputError
from filmgate.base.fingerprints import fingerprint
from filmgate.components.train.stage import make_job
from filmgate.config import Config
from filmgate.config.section import flattened
from filmgate.experiments.space import USUAL_KEYS, as_parameters, check_space, suggest, usual_space, with_settings
from filmgate.experiments.study import claim, open_study, put_back
from filmgate.experiments.trial import Trial
from filmgate.runs.manifests import Epoch

VERSION = 1
RANDOM_TRIALS = 5
"""Before the sampler models the results."""
UNPRUNED_TRIALS, UNPRUNED_EPOCHS = 3, 2


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Result:
    metric: str
    metrics: dict[str, float]
    """The best trial's, on the validate split."""
    settings: dict[str, Any]
    """What it changes in the config, by dotted key. None unsets a setting."""
    run: str
    config: Config
    trials: int
    pruned: int


class Search:
    """The first trial is the config as it is, and the next has the defaults, so the best is no worse than either."""

    def __init__(self, config: Config, workdir: str, database: str | None = None) -> None:
        check_space(config, config.tune.space)
        self._config, self._base, self._metric = config, Trial.prepare(config, workdir), config.resolved_gate.metric
        self._space, self._defaults = config.tune.space, dict[str, Any]()
        self._openers: list[dict[str, Any]] = [{}]
        if not self._space:
            unset = dict.fromkeys(sorted(flattened(config.stated()).keys() & USUAL_KEYS))
            self._openers += [unset] if unset else []
            plain = self._base.with_config(with_settings(config, unset))
            self._space, self._defaults = usual_space(make_job(plain.snapshot, plain.dataset))
        start = make_job(self._base.snapshot, self._base.dataset).fingerprint
        self.study = open_study(fingerprint("study", VERSION, start, self._space, self._metric), workdir, database)
        self.study.pruner = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, n_warmup_steps=UNPRUNED_EPOCHS + 1)

    def run(self, trials: int | None, minutes: float | None) -> Result:
        """Until the study has so many finished trials, whoever ran them, or this process has used so many minutes."""
        deadline = time.monotonic() + 60 * (minutes or math.inf)
        while len(self._finished()) < (trials or math.inf) and not self._is_late(deadline):
            trial = self.study.ask()
            try:
                self._try(trial, deadline)
            except BaseException as error:
                put_back(self.study, self.study.trials[trial.number])
                if not isinstance(error, _OutOfTime):
                    raise
            gc.collect()  # a model and its compiled step refer to each other
        return self._result()

    def _try(self, trial: optuna.Trial, deadline: float) -> None:
        claim(trial)
        settings = self._settings(trial)
        trial.set_user_attr("settings", settings)
        say(f"Trial {trial.number}: {describe(settings) or 'the config as it is'}")

        def on_epoch(epoch: Epoch, _: object) -> None:
            # The second figure is the one that picks the best epoch, and higher is better on it.
            for value in list(epoch.validation.values())[1:2]:
                trial.report(value, epoch.epoch)
            if self._is_late(deadline):
                raise _OutOfTime
            if trial.should_prune():
                raise optuna.TrialPruned(f"it is under the median after epoch {epoch.epoch}")

        attempt = None
        try:
            attempt = self._base.with_config(with_settings(self._config, settings))
            run = attempt.train(on_epoch)
        except (optuna.TrialPruned, InputError) as reason:
            # Settings that do not go together, or whose loss turns NaN, are a result like any other.
            say(f"  dropped: {reason}")
            trial.set_user_attr("reason", str(reason))
            self.study.tell(trial, state=TrialState.PRUNED)
            if attempt and isinstance(reason, optuna.TrialPruned):
                storage.remove(make_job(attempt.snapshot, attempt.dataset).path("checkpoints"))
            return
        scores = run.scores()
        if (metric := scores.metrics.get(self._metric)) is None:
            raise InputError(f"The validate split has no true values for {self._metric}, which gate.metric names")
        trial.set_user_attr("result", {"run": run.name, "metrics": scores.values})
        self.study.tell(trial, metric.value if metric.higher_is_better else -metric.value)
        best = self.study.best_trial
        say(f"  {self._metric} {metric.value:.4f}; the best is trial {best.number}")

    def _settings(self, trial: optuna.Trial) -> dict[str, Any]:
        """Each trial has a seed of its own, so that processes that share a study draw different settings."""
        number = trial.user_attrs.get("first_number", trial.number)
        seed = int(fingerprint(self._config.train.seed, number)[:8], 16)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            self.study.sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
            if number >= len(self._openers):
                return suggest(trial, self._space)
            if self._defaults and number == len(self._openers) - 1:
                self.study.sampler = PartialFixedSampler(as_parameters(self._defaults, self._space), self.study.sampler)
                suggest(trial, self._space)  # so that the sampler learns from this trial too
        return self._openers[number]

    def _finished(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or (TrialState.COMPLETE, TrialState.PRUNED))

    def _is_late(self, deadline: float) -> bool:
        """The time limit waits for a first result, unless the first few trials all fail."""
        has_tried = self._finished(TrialState.COMPLETE) or len(self._finished()) >= RANDOM_TRIALS
        return time.monotonic() > deadline and bool(has_tried)

    def _result(self) -> Result:
        finished, complete = self._finished(), self._finished(TrialState.COMPLETE)
        if not complete:
            raise InputError(f"No trial ran to its end. The first: {finished[0].user_attrs['reason']}")
        best = self.study.best_trial.user_attrs
        return Result(
            metric=self._metric,
            settings=best["settings"],
            config=with_settings(self._config, best["settings"]),
            trials=len(finished),
            pruned=len(finished) - len(complete),
            **best["result"],
        )


def describe(settings: Mapping[str, Any]) -> str:
    return "  ".join(f"{key}={'unset' if value is None else value}" for key, value in settings.items())
