"""One run, from the plan's JSON to an exit status."""

import signal
import sys
import time
import traceback
from pathlib import Path

from kneec_runtime.engine import outputs
from kneec_runtime.engine.journal import Journal
from kneec_runtime.engine.log import Progress, log
from kneec_runtime.engine.machine import CpuClock, input_folder, output_folder, read_machine
from kneec_runtime.engine.mounts import find_competition, find_parts
from kneec_runtime.engine.pipeline import Pipeline
from kneec_runtime.engine.results import Results
from kneec_runtime.engine.tally import Tally, new_receipt
from kneec_runtime.errors import RunError
from kneec_runtime.inputs.tables import StudyRef, list_studies
from kneec_runtime.plan import Plan
from kneec_runtime.plan.layout import JOURNAL, MEMBERS, RECEIPT, SUBMISSION, oof_file


def run_kernel(plan_json: str, started: float) -> int:
    """`started` is `time.monotonic()` at the top of the script, before any library was imported."""
    run = _Run(Plan.model_validate_json(plan_json), output_folder(), started)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run.execute()
    except RunError as error:
        run.fail(str(error))
    except KeyboardInterrupt:
        run.fail("interrupted")
    except Exception:
        run.fail(traceback.format_exc().strip())
    return 0 if run.receipt.status == "ok" else 1


class _Run:
    def __init__(self, plan: Plan, output: Path, started: float) -> None:
        self.plan = plan
        self.output = output
        self.started = started
        self.receipt = new_receipt(plan)

    def execute(self) -> None:
        plan, seconds = self.plan, self.receipt.seconds
        self._clear_output()
        log("; ".join([f"{plan.name}: {len(plan.members)} members, plan {plan.sha256[:12]}", *plan.warnings]))
        machine = read_machine()
        paths = find_parts(input_folder(), plan)
        data = find_competition(input_folder(), plan)
        studies = _task_studies(data, plan)
        self.receipt.studies = len(studies)
        results = Results(plan, [study.uid for study in studies])
        tally = Tally(self.receipt, machine)
        with Pipeline(plan, paths, machine, tally) as pipeline:
            pipeline.start()
            log("lanes: " + ", ".join(f"{x.device} ({x.name}, {x.precision})" for x in self.receipt.lanes))
            seconds.setup = self._elapsed()
            seconds.start = seconds.setup - sum(seconds.loading.values())
            journal = Journal(self.output / JOURNAL, self.receipt, data) if plan.task.kind == "oof" else None
            self._stream(pipeline, studies, results, tally, journal)
            if plan.task.kind == "calibrate":
                self.receipt.compile_speedups = pipeline.compile_speedups()
            seconds.studies = self._elapsed() - seconds.setup
        results.check_members_respond()
        self._finish(results)

    def fail(self, cause: str) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        print(f"kneec: failed: {cause}", file=sys.stderr, flush=True)
        self.receipt.status, self.receipt.error, self.receipt.rows = "failed", cause, 0
        self.receipt.seconds.total = self._elapsed()
        (self.output / SUBMISSION).unlink(missing_ok=True)
        self._write_receipt()

    def _clear_output(self) -> None:
        """An earlier run's files must not pass for this one's, even if it is killed outright."""
        self.output.mkdir(parents=True, exist_ok=True)
        for name in (SUBMISSION, MEMBERS, *(oof_file(family.name) for family in self.plan.families)):
            (self.output / name).unlink(missing_ok=True)
        self._write_receipt()

    def _stream(
        self,
        pipeline: Pipeline,
        studies: list[StudyRef],
        results: Results,
        tally: Tally,
        journal: Journal | None,
    ) -> None:
        left = {study.uid: study for study in studies}
        for outcome in journal.resume() if journal else ():
            if left.pop(outcome.uid, None):
                tally.study_done(outcome)
                results.add(outcome)
        self.receipt.resumed = len(studies) - len(left)
        progress = Progress(
            self.started, self.receipt.resumed, len(studies), self.plan.competition.limit_minutes
        )
        cpu = CpuClock()
        for outcome in pipeline.run(list(left.values()), results.members_of):
            if reason := outcome.failed or outcome.degraded:
                log(f"study {outcome.uid} {'failed' if outcome.failed else 'is degraded'}: {reason}")
            tally.study_done(outcome)
            results.add(outcome)
            if journal:
                journal.add(outcome)
            progress.advance()
        self.receipt.seconds.reading_cpu += cpu.lap()  # this process only hands volumes on

    def _finish(self, results: Results) -> None:
        plan, receipt = self.plan, self.receipt
        outputs.write_whole(self.output / MEMBERS, outputs.members_archive(results))
        submission = None
        if plan.task.kind == "oof":
            for family in plan.families:
                outputs.write_whole(self.output / oof_file(family.name), outputs.oof_table(results, family))
            (self.output / JOURNAL).unlink()
            receipt.rows = receipt.studies - len(receipt.damage.failed)
        else:
            scores = outputs.blended(results)
            submission = outputs.submission_table(results, scores)
            receipt.rows = len(scores)
        ran = {member.name for member in receipt.members if member.studies}
        shares = plan.member_shares()
        receipt.contributors = {
            finding: [m for m in members if m in ran] for finding, members in shares.items()
        }
        receipt.status, receipt.error = "ok", None
        receipt.seconds.total = self._elapsed()
        receipt.seconds.aggregation = receipt.seconds.total - receipt.seconds.setup - receipt.seconds.studies
        self._write_receipt()
        log(f"done in {receipt.seconds.total / 60:.1f} min; rows: {receipt.rows}")
        if submission and plan.task.kind == "submit":
            outputs.write_whole(self.output / SUBMISSION, submission)

    def _write_receipt(self) -> None:
        outputs.write_whole(self.output / RECEIPT, self.receipt.model_dump_json(indent=1).encode() + b"\n")

    def _elapsed(self) -> float:
        return time.monotonic() - self.started


def _task_studies(data: Path, plan: Plan) -> list[StudyRef]:
    studies = list_studies(data, plan.competition, plan.task.split)
    if plan.task.kind == "oof":
        folds = dict(plan.task.folds)
        listed, studies = len(studies), [study for study in studies if study.uid in folds]
        if not studies:
            raise RunError(f"no study of {plan.competition.train.studies} has a fold that a member held out")
        log(
            f"predicting {len(studies)} of the {listed} training studies; the plan has folds for {len(folds)}"
        )
    return studies[: plan.task.limit]
