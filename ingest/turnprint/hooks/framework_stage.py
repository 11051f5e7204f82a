"""A stage whose start and end a framework reports through separate callbacks."""

from turnprint import context


class FrameworkStage:
    def __init__(self, name: str, outer: context.Scope) -> None:
        from turnprint.stages import stage

        leave = context.enter(outer)
        try:
            self._run = stage(name).start()
        finally:
            leave()
        self._lease = context.Lease(outer._replace(task_id=self._run.task_id, stage=name, stage_id=self._run.id))

    def finish(self, artifact: object = None, error: BaseException | str | None = None) -> None:
        self._lease.end()
        if artifact:
            self._run.artifact(artifact)
        self._run.finish(error)
