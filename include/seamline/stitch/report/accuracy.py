"""Scores clusters against known labels."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Accuracy:
    """How many pairs of records are predicted to be one person, truly are, and are both."""

    predicted: int
    true: int
    correct: int

    @property
    def precision(self) -> float:
        return self.correct / self.predicted if self.predicted else 1.0

    @property
    def recall(self) -> float:
        return self.correct / self.true if self.true else 1.0

    @property
    def f1(self) -> float:
        return 2 * self.correct / (self.predicted + self.true) if self.predicted + self.true else 1.0

    def __str__(self) -> str:
        return f"precision {self.precision:.4f}, recall {self.recall:.4f}, F1 {self.f1:.4f}"


def pairwise_accuracy(predicted: pl.Series, truth: pl.Series) -> Accuracy:
    """Compare each record's cluster with its true one. Records with no true label are left out."""
    labelled = pl.DataFrame({"predicted": predicted, "truth": truth}).drop_nulls("truth")

    def pairs(*columns: str) -> int:
        sizes = labelled.drop_nulls(columns).group_by(columns).len()["len"].cast(pl.Int64)
        return int((sizes * (sizes - 1) // 2).sum())

    return Accuracy(pairs("predicted"), pairs("truth"), pairs("predicted", "truth"))
