"""Workers of one kind, and the jobs that wait for them."""

from collections import deque
from collections.abc import Callable, Iterable

from cautious_monitor.cluster.recipes import Recipe
from cautious_monitor.cluster.scaling import Workers
from cautious_monitor.cluster.supervisor import Supervisor
from cautious_monitor.cluster.worker_job import Job, Outcome
from cautious_monitor.errors import RetryLaterError
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.serving.status import Activity, ScorerStatus


class Pool:
    """Jobs start in order, each on the worker that has least in hand.

    While `refusal` gives an error, jobs get that and do not wait.
    """

    def __init__(
        self,
        recipe: Recipe,
        serving: Callable[[], Bundle],
        activity: Activity,
        deadline_seconds: float,
        refusal: Callable[[], Exception | None],
    ) -> None:
        self.recipe = recipe
        self.activity = activity
        self.deadline_seconds = deadline_seconds
        self.supervisors: list[Supervisor] = []
        self.waiting: deque[Job] = deque()  # bounded by the batchers' lanes
        self._serving = serving
        self._refusal = refusal

    @property
    def ready(self) -> int:
        return sum(supervisor.status.place is not None for supervisor in self.supervisors)

    @property
    def statuses(self) -> list[ScorerStatus]:
        return [supervisor.status for supervisor in self.supervisors]

    @property
    def in_hand(self) -> int:
        """The jobs that wait or run."""
        return len(self.waiting) + sum(len(supervisor.jobs) for supervisor in self.supervisors)

    async def run(self, job: Job) -> Outcome:
        self.waiting.append(job)
        self.dispatch()
        return await job.outcome

    def dispatch(self) -> None:
        while self.waiting:
            job = self.waiting[0]
            if able := [each for each in self.supervisors if each.can_take(job)]:
                if not job.outcome.done():
                    min(able, key=lambda supervisor: len(supervisor.jobs)).take(job)
            elif error := self._refusal():
                job.settle(error)
            else:
                return
            self.waiting.popleft()

    def take_back(self, jobs: list[Job]) -> None:
        self.waiting.extendleft(reversed(jobs))
        self.dispatch()

    def resize(self, count: int) -> None:
        """Those that are still starting are the first to go."""
        while len(self.supervisors) > count:
            self.supervisors.sort(key=lambda supervisor: supervisor.status.place is None)
            self.supervisors.pop().stop()
        while len(self.supervisors) < count:
            self.supervisors.append(Supervisor(self.recipe, self._serving, self))

    def stop(self) -> None:
        self._refusal = lambda: RetryLaterError("the model is stopping")
        self.resize(0)
        self.dispatch()

    def replace_all(self, recipe: Recipe, count: int, kept: Iterable[Supervisor] = ()) -> None:
        self.resize(0)
        self.recipe, self.supervisors = recipe, list(kept)
        self.resize(count)
        self.dispatch()

    def measure(self, elapsed_seconds: float) -> Workers:
        """Since it was last measured, that long ago."""
        ready, supervisors = self.ready, self.supervisors
        busy = sum(each.busy.take_seconds() for each in supervisors) / elapsed_seconds
        failing = any(each.start_failure for each in supervisors)
        return Workers(ready, len(supervisors) - ready, busy, self.in_hand, failing)
