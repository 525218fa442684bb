"""Deadlines first, then light users and small GPU jobs. See ../README.md."""

import json
from collections import Counter
from dataclasses import asdict, dataclass

from wit_world import exports
from wit_world.imports import cluster, notes
from wit_world.imports.types import Job


@dataclass
class Settings:
    gpu_hour_cost: float = 0.5
    share_cost: float = 24
    deadline_label: str = "deadline"
    margin: float = 7200
    urgency: float = 100


settings = Settings()


class Plugin(exports.Plugin):
    def describe(self) -> str:
        return json.dumps(
            {
                "name": "deadlines",
                "version": "0.1.0",
                "summary": "Deadlines first, then light users and small GPU jobs",
                "settings": asdict(Settings()),
            }
        )

    def configure(self, chosen: str) -> None:
        global settings
        settings = Settings(**json.loads(chosen))


class Order(exports.Order):
    def score(self, jobs: list[Job]) -> list[float]:
        now, total = cluster.now(), cluster.total_units()
        held: Counter[int] = Counter()
        for job in cluster.running():
            held[job.user] += job.units

        # One call fetches a value for every job.
        ids = [job.id for job in jobs]
        gpu_counts = cluster.job_numbers(ids, "count.gpu")
        deadlines = cluster.job_numbers(ids, f"label.{settings.deadline_label}")

        scores = []
        for job, gpus, deadline in zip(jobs, gpu_counts, deadlines, strict=True):
            score = (now - job.submitted) / 3600
            score -= settings.gpu_hour_cost * (gpus or 0) * job.walltime / 3600
            score -= settings.share_cost * held[job.user] / total
            spare = None if deadline is None else deadline - now - job.walltime
            if spare is not None and 0 <= spare <= settings.margin:
                score += settings.urgency
                notes.explain(job.id, "moved up, because its deadline is near")
            scores.append(score)
        return scores
