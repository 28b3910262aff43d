"""The paper's test: LDA, a score for each image, its 95th percentile, and a calibrated vote."""

import numpy as np
from scipy.stats import binom
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cwcn.core.novelty.outcome import Outcome

CAVEAT = "the paper's method is calibrated on training images, so its false-alarm rate does not hold on new ones"


class VoteTest:
    """S(x) = min over classes of |x - mean|^2 / pooled variance, on the C - 1 LDA axes of z (N, D)."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, false_alarm_rate: float) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.lda = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()).fit(features, labels)
        classes, index = np.unique(labels, return_inverse=True)
        projected = self.project(features)
        self.means = np.stack([projected[index == k].mean(0) for k in range(len(classes))])
        self.variance = np.square(projected - self.means[index]).sum(0) / (len(labels) - len(classes)) + 1e-12
        scores = self.score(features)
        self.threshold = float(np.percentile(scores, 95))
        self.vote_chance = float((scores > self.threshold).mean())

    def project(self, features: np.ndarray) -> np.ndarray:
        return self.lda.transform(features)

    def score(self, features: np.ndarray) -> np.ndarray:
        return (np.square(self.project(features)[:, None] - self.means) / self.variance).sum(2).min(1)

    def false_alarms(self, size: int, vote_chance: float | None = None) -> np.ndarray:
        """P(V > t) for t = 0..size. In batches drawn from the known images, the vote is binomial."""
        return binom.sf(np.arange(size + 1), size, self.vote_chance if vote_chance is None else vote_chance)

    def __call__(self, features: np.ndarray) -> Outcome:
        scores = self.score(features)
        votes = int((scores > self.threshold).sum())
        limit = int(np.argmax(self.false_alarms(len(scores)) <= self.false_alarm_rate))
        p_value = float(binom.sf(votes - 1, len(scores), self.vote_chance))
        return Outcome(votes > limit, p_value, scores, CAVEAT, {"votes": votes, "vote_threshold": limit})
