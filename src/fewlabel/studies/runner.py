"""A study from its runs to their records: check the data, settle the protocols, and do what is not done yet."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import counted, duration, say
from fewlabel.studies.executors import Executor
from fewlabel.studies.forecast import forecast
from fewlabel.studies.jobs import Job
from fewlabel.studies.protocol import Protocol, fingerprints, following, protocol_key, settle
from fewlabel.studies.results import describe, result_rows, varied_keys, write_results
from fewlabel.studies.study_folder import Record, StudyFolder, is_finished, read_record, write_record
from fewlabel.studies.tasks import Failure, Verb, WorkItem, perform

Outcome = Protocol | Failure


class Conductor:
    """Even listing and planning go to the executor, whose machines have the GPUs and see the files that count."""

    def __init__(self, jobs: list[Job], folder: StudyFolder, executor: Executor) -> None:
        self.jobs, self.folder, self._executor = jobs, folder, executor
        self._command, self._varied = uuid.uuid4().hex, varied_keys(jobs)
        self.records: dict[str, Record | None] = {job.name: read_record(folder.path, job.name) for job in jobs}
        self._fingerprints = self._check_sources()

    def run(self, verbs: Mapping[str, Verb]) -> None:
        """Call within ``folder.claimed``."""
        groups, folder, total = self._waiting(), self.folder, len(self.jobs)
        done = total - sum(map(len, groups.values()))
        finished = counted(done, ", of which {n} {has|have} already finished") if done else ""
        say(counted(total, "{n} run{|s}") + f"{finished}.")
        started, tasks = [], []
        for key, protocol in self._protocols(groups):
            if isinstance(protocol, Failure):
                for job in groups[key]:
                    self._note(job, protocol, done := done + 1)
                continue
            folder.save_protocol(key, protocol)
            for job in groups[key]:
                arguments = following(job, protocol), folder.path, job.name, self._fingerprints[job.name]
                tasks.append(self._task(perform, verbs[job.command], *arguments))
                started.append(job)
        with closing(self._executor(tasks)) as outcomes:  # type: ignore[type-var]
            for place, outcome in outcomes:
                self._note(started[place], outcome, done := done + 1)
                with suppress(FewlabelError):  # open in a spreadsheet, say: the end of the study will tell
                    write_results(folder, result_rows(self.jobs, self.records))

    def rehearse(self) -> dict[str, Any]:
        """The runs, and the time that those still to do will take."""
        groups, expected, filling = self._waiting(), {}, 0.0
        for key, protocol in self._protocols(groups):
            outcome: Any = protocol
            if not isinstance(protocol, Failure):
                outcome = self._call(forecast, [following(job, protocol) for job in groups[key]])
            failed = isinstance(outcome, Failure)
            filling += 0.0 if failed else outcome.filling
            for place, job in enumerate(groups[key]):
                expected[job.name] = outcome.message if failed else outcome.runs[place]
        rows = result_rows(self.jobs, self.records)
        for job, row in zip(self.jobs, rows, strict=True):
            row["description"] = describe(job, self._varied)
            if (value := expected.get(row["run"])) is not None:
                row |= {"problem": value} if isinstance(value, str) else {"expected_seconds": round(value, 1)}
        seconds = sum(row.get("expected_seconds", 0) for row in rows)
        return {"runs": rows, "expected_seconds": round(seconds, 1), "filling_seconds": round(filling, 1)}

    def _waiting(self) -> dict[str, list[Job]]:
        """By protocol, so that a worker seldom has to load another backbone."""
        groups: dict[str, list[Job]] = {}
        for job in self.jobs:
            if not is_finished(self.records[job.name]):
                groups.setdefault(protocol_key(job), []).append(job)
        return groups

    def _protocols(self, groups: Mapping[str, list[Job]]) -> Iterator[tuple[str, Outcome]]:
        """One that was settled before stands, so that the runs of a widened grid compare with the earlier ones."""
        outcomes: dict[str, Any] = {key: self.folder.protocols.get(key) for key in groups}
        if open_keys := [key for key, saved in outcomes.items() if saved is None]:
            say("Settling the backbone, size and steps that the runs will share.")
        for key in open_keys:  # one by one, since they time this machine
            outcomes[key] = self._call(settle, groups[key])
        failures = [outcome for outcome in outcomes.values() if isinstance(outcome, Failure)]
        if failures and len(failures) == len(outcomes) and not any(map(is_finished, self.records.values())):
            raise FewlabelError(failures[0].message)
        for key, outcome in outcomes.items():
            if not isinstance(outcome, Failure):
                used = following(groups[key][0], outcome).values
                say(f"Protocol: {used['backbone']} at {used['size']} px, {used['steps']:,} steps.")
            yield key, outcome

    def _check_sources(self) -> dict[str, dict[str, str]]:
        found = self._call(fingerprints, self.jobs)
        if isinstance(found, Failure):
            raise FewlabelError(found.message)
        for job, now in zip(self.jobs, found, strict=True):
            before = (self.records[job.name] or {}).get("sources", now)
            if changed := [source for source in now if before.get(source) != now[source]]:
                raise FewlabelError(
                    f"{self.folder.path} holds runs on other data: images or labels of {changed[0]} have been added, "
                    "changed or removed since. Choose another --out."
                )
        return {job.name: now for job, now in zip(self.jobs, found, strict=True)}

    def _note(self, job: Job, outcome: Record | Failure, done: int) -> None:
        if isinstance(outcome, Failure):
            saved = read_record(self.folder.path, job.name)  # its worker may have died just after finishing
            failed = {"status": "failed", "problem": outcome.message}
            outcome = saved if saved and is_finished(saved) else write_record(self.folder.path, job.name, failed)
        self.records[job.name] = outcome
        if is_finished(outcome):
            accuracy = outcome["figures"]["accuracy"]
            told = (
                f"{'not scored' if accuracy is None else f'{accuracy:.1%}'}, {duration(outcome['figures']['seconds'])}"
            )
        else:
            told = f"failed. {outcome['problem']}"
        say(f"[{done}/{len(self.jobs)}] {describe(job, self._varied)}: {told}")

    def _task(self, function: Callable[..., Any], *arguments: Any) -> WorkItem:
        return WorkItem(self._command, function, arguments)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        ((_, outcome),) = self._executor([self._task(function, *arguments)])
        return outcome
