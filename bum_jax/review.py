"""After training: which model to deliver, and how confident it should be."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from bum_jax.evaluation.calibration import estimate_accuracy, fit_temperature
from bum_jax.evaluation.guard import Verdict, coherence, judge
from bum_jax.evaluation.prototypes import has_linear_head, towards_class_means
from bum_jax.methods.base import Survey
from bum_jax.model import Model
from bum_jax.models.network import Network, Samples
from bum_jax.models.weights import only
from bum_jax.training.pools import Pool
from bum_jax.training.survey import Surveyor

_LOOKED_AT = 4096  # images; enough for a share to within a point or so
_LOGITS = 2**22  # that a temperature is fitted on


@dataclasses.dataclass(frozen=True)
class Reviewer:
    """Reads the source's validation split and unlabelled target images; never a target label."""

    config: ConfigDict
    pools: Mapping[str, Pool]
    surveyor: Surveyor

    def calibrate_on_source(self, model: Model) -> Model:
        if not (self.config.calibrate and "validation" in self.pools):
            return model
        survey = self._survey(model, "validation")
        labels = self.pools["validation"].dataset.labels[self._rows("validation")]
        return self._calibrated(model, survey, np.mean(survey.probabilities.argmax(1) == labels))

    def review(self, before: Model | None, after: Model) -> tuple[Model, Verdict | None]:
        """The adapted model, calibrated on the target, and the guard's verdict on it."""
        config, verdict = self.config, None
        after = self._with_class_means(after)
        if not (config.calibrate or (config.guard and before)):
            return after, None
        new = self._survey(after, "target")
        old = self._witness(before) if before else new
        if config.guard and before:
            verdict = judge(old, new, self._shift(before), "labeled" in self.pools)
        if config.calibrate and (accuracy := estimate_accuracy(old, new)) is not None:
            after = self._calibrated(after, new, accuracy)
            if verdict:
                verdict.evidence["estimated_accuracy"] = accuracy
        return after, verdict

    def _with_class_means(self, model: Model) -> Model:
        share, network = self.config.class_means, model.network
        if not (share and self.config.model.frozen and has_linear_head(network.architecture)):
            return model
        rows = self._rows("target", max(_LOOKED_AT, 50 * len(model.classes)))
        survey = self.surveyor(model.weights, self.pools["target"], self.config.samples, rows=rows)
        inputs = np.asarray(network.head_input(jnp.asarray(survey.embedding)))
        changed = towards_class_means(model.weights, inputs, survey.probabilities.argmax(1), share)
        return dataclasses.replace(model, weights=model.weights | changed)

    def _witness(self, model: Model) -> Survey:
        """The unadapted model's view, under whichever batch-norm statistics make more sense of it.

        Noise or haze can blind a model that sees well again once it is renormalised.
        """
        plain = self._survey(model, "target")
        if self.config.model.frozen or not self.config.target_statistics:
            return plain
        seed = self.config.seed, 0
        weights = self.surveyor.with_statistics(model.weights, self.pools["target"], seed)
        renormalised = self._survey(dataclasses.replace(model, weights=weights), "target")
        return max(plain, renormalised, key=coherence)

    def _rows(self, pool: str, most: int = _LOOKED_AT) -> np.ndarray:
        order = np.random.default_rng(self.config.seed).permutation(len(self.pools[pool]))
        return order[:most]

    def _survey(self, model: Model, pool: str, views: int = 0) -> Survey:
        samples = self.config.uidm.repeats if views else self.config.samples
        return self.surveyor(model.weights, self.pools[pool], samples, views, rows=self._rows(pool))

    def _calibrated(self, model: Model, survey: Survey, accuracy: float) -> Model:
        samples = self.config.samples
        embedding = survey.embedding[: max(256, _LOGITS // (samples * len(model.classes)))]
        logits = _run_head(model.network, model, embedding, samples).logits
        return dataclasses.replace(model, temperature=fit_temperature(logits, accuracy))

    def _shift(self, model: Model) -> float | None:
        """How far the target's mean features lie from those that the head's batch norm recorded."""
        architecture = model.network.architecture
        if not (architecture.bottleneck and architecture.batch_norm):
            return None
        # Augmented, as the images were that the statistics come from; dropout would only add noise.
        embedding = self._survey(model, "target", views=1).embedding
        steady = Network(dataclasses.replace(architecture, dropout=0.0))
        mean = np.asarray(_run_head(steady, model, embedding, 1).features).mean(0)
        scale, bias = (model.weights[f"head/params/norm/{name}"] for name in ("scale", "bias"))
        return float(np.square(mean - bias).sum() / np.square(scale).sum())


def _run_head(network: Network, model: Model, embedding: np.ndarray, samples: int) -> Samples:
    sample = jax.jit(lambda weights, x: network.sample(weights, x, jax.random.key(0), samples)[0])
    return sample(only(model.weights, "head"), embedding)
