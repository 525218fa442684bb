"""Uses each addition of interface 1.1 and a library, and fails as `mistake` says."""

import importlib
import json
import traceback
from typing import Any

from componentize_py_types import Err
from sortedcontainers import SortedList
from wit_world import exports
from wit_world.exports import admit, defer
from wit_world.exports.select import Candidate
from wit_world.imports import cluster, notes, vacancy
from wit_world.imports.types import Job

settings = {"mistake": ""}


class Plugin(exports.Plugin):
    def describe(self) -> str:
        return json.dumps({"name": "additions", "settings": settings})

    def configure(self, chosen: str) -> None:
        settings.update(json.loads(chosen))
        if settings["mistake"] == "configure":
            raise KeyError("depth")


def share(used: int, whole: int) -> float:
    return used / whole


class Order(exports.Order):
    def score(self, jobs: list[Job]) -> list[float]:
        anything: Any = None
        match settings["mistake"]:
            case "raise":
                share(1, 0)
            case "chain":
                try:
                    share(1, 0)
                except ZeroDivisionError as error:
                    raise ValueError("no\nusage") from error
            case "caught":
                try:
                    share(1, 0)
                except ZeroDivisionError:
                    traceback.print_exc()
            case "library":
                SortedList().pop()
            case "result":
                return [anything]
            case "argument":
                notes.wake(anything)
            case "range":
                cluster.waiting(-1)
            case "import":
                importlib.import_module("wave")
            case "error":
                raise Err("on purpose")
            case "loop":
                while True:
                    pass
        return [0 for _ in jobs]


class Defer(exports.Defer):
    def judge(self, jobs: list[Job]) -> list[defer.Verdict]:
        now = cluster.now()
        query = cluster.UsageQuery("accrued", ["user"], "gpu", 0, None, None)
        used = [
            (cluster.text(it.user), it.unit_seconds)
            for it in cluster.usage_sums(query) or []
            if it.user is not None
        ]
        waiting = list(SortedList(job.id for job in cluster.waiting(10)))
        for job in jobs:
            notes.explain(
                job.id,
                f"{cluster.site_text('time-zone')} is {cluster.utc_offset(now)} ahead; "
                f"heat {cluster.node_numbers('fact.heat')}; used {used}; "
                f"waiting {waiting}; nodes {cluster.job_nodes(job.id)}",
            )
        return [self.verdict(job, now) for job in jobs]

    def verdict(self, job: Job, now: int) -> defer.Verdict:
        if (cluster.site_number("fact.carbon") or 0) > 200:
            return defer.Verdict_Wait("carbon is high")
        if job.id == 2 and now < 500:
            notes.wake(500)
            return defer.Verdict_Wait("until woken")
        if job.id == 3:
            return defer.Verdict_NotBefore(defer.Delay(700, "it is late"))
        return defer.Verdict_Go()


class Select(exports.Select):
    """Takes the last GPU of the node that has most free."""

    def rank(self, job: Job, candidates: list[Candidate]) -> list[float]:
        free = vacancy.free_counts("gpu", "node")
        if job.id == 1:
            vacancy.prefer(cluster.blocks("gpu")[-1:])
            notes.explain(job.id, f"first {vacancy.is_first()}; free {free}")
        return [
            count + it.node / 10 for count, it in zip(free, candidates, strict=True)
        ]


class Admit(exports.Admit):
    def review(self, submission: str) -> admit.Admission:
        job = json.loads(submission)
        if job["walltime"] <= 3600:
            return admit.Admission_Accept()
        message = f"{job['user']} gets an hour on {job['nodes']} node"
        return admit.Admission_Amend(json.dumps({"walltime": 3600, "message": message}))
