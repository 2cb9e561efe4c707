"""The kernel's entry point, which runs a plan from start to finish and writes its receipt."""

import signal
import sys
import time
import traceback
from pathlib import Path

from kneec_runtime.blend import submission_scores
from kneec_runtime.engine import outputs
from kneec_runtime.engine.contributors import verified_contributors
from kneec_runtime.engine.journal import Journal
from kneec_runtime.engine.log import ProgressLog, log
from kneec_runtime.engine.machine import CpuClock, input_folder, on_kaggle, output_folder, read_machine
from kneec_runtime.engine.messages import StudyOutcome
from kneec_runtime.engine.mounts import find_competition, find_parts
from kneec_runtime.engine.pipeline import Pipeline
from kneec_runtime.engine.recorder import ReceiptRecorder, library_versions, new_receipt
from kneec_runtime.engine.results import RunResults
from kneec_runtime.engine.route_log import log_rates, log_route_changes
from kneec_runtime.errors import RunError
from kneec_runtime.inputs.tables import StudyRef, count_rows_without_study, list_studies
from kneec_runtime.plan import Plan
from kneec_runtime.plan.host import reader_count
from kneec_runtime.plan.layout import JOURNAL, MEMBERS, RECEIPT, SUBMISSION, counts_file, oof_file
from kneec_runtime.plan.repeats import refuse_repeated_members
from kneec_runtime.plugins.setup import user_code_installed


def run_kernel(plan_json: str, started: float, code_archive: str) -> int:
    """Runs a plan and returns the exit status. `started` is `time.monotonic()` from the top of the script."""
    run = _Run(Plan.model_validate_json(plan_json), output_folder(), started)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run.execute(code_archive)
    except RunError as error:
        run.fail(str(error))
    except KeyboardInterrupt:
        run.fail("interrupted")
    except Exception:
        run.fail(traceback.format_exc().strip())
    return 0 if run.receipt.status == "ok" else 1


class _Run:
    """The steps of one run, and the receipt that they fill in."""

    def __init__(self, plan: Plan, output: Path, started: float) -> None:
        self.plan = plan
        self.output = output
        self.started = started
        self.receipt = new_receipt(plan)

    def execute(self, code_archive: str) -> None:
        plan, seconds = self.plan, self.receipt.seconds
        self._clear_output()
        members = f"{len(plan.members)} member{'s' * (len(plan.members) != 1)}"
        log("; ".join([f"{plan.name}: {members}, plan {plan.sha256[:12]}", *plan.warnings]))
        machine = read_machine(plan.accelerator.devices)
        paths = find_parts(input_folder(), plan)
        data = find_competition(input_folder(), plan)
        if plan.task.kind == "verify":
            from kneec_runtime.engine.samples import choose_studies  # Only this task reads headers here.

            studies, self.receipt.sides = choose_studies(data, plan)
        else:
            studies = _task_studies(data, plan)
            if rows := count_rows_without_study(data, plan.competition, plan.task.split):
                self.receipt.damage.irregular["row_without_study"] = rows
        self.receipt.studies = len(studies)
        results = RunResults(plan, [study.uid for study in studies])
        recorder = ReceiptRecorder(
            self.receipt, machine, reader_count(plan, machine.cores, len(machine.devices))
        )
        # Kaggle's first run of a submission has only three studies. It must choose the scored run's routes.
        hidden = plan.competition.hidden_studies if plan.task.kind == "submit" and on_kaggle() else 0
        with (
            user_code_installed(plan, paths, code_archive),
            Pipeline(plan, paths, machine, recorder, max(len(studies), hidden)) as pipeline,
        ):
            if plan.wheels:
                self.receipt.versions = library_versions(plan)
            pipeline.start()
            # An OOF run needs the lanes' hashes to know which studies remain. Calibration times reading
            # separately.
            read_early = plan.task.kind not in ("oof", "calibrate")
            if read_early:
                pipeline.read(studies)
            pipeline.wait_until_ready()
            refuse_repeated_members(plan, self.receipt.members)
            log(
                "the lanes run on "
                + ", ".join(f"{x.device} ({x.name}, {x.precision})" for x in self.receipt.lanes)
            )
            for index, lane in enumerate(self.receipt.lanes):
                log_route_changes(index, {}, lane.routes)
            seconds.setup = self._elapsed()
            seconds.start = seconds.setup - sum([*seconds.loading.values(), *seconds.compiling.values()])
            journal = Journal(self.output / JOURNAL, self.receipt, data) if plan.task.kind == "oof" else None
            if not read_early:
                pipeline.read(self._resume(studies, results, recorder, journal))
            try:
                self._stream(pipeline, results, recorder, journal)
            finally:
                self._log_damage()
            for index, lane in enumerate(self.receipt.lanes):
                log_rates(index, lane.routes)
            seconds.studies = self._elapsed() - seconds.setup
        results.check_usable()
        self._finish(results)

    def fail(self, cause: str) -> None:
        """Logs the cause, records it in the receipt, and removes any submission."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        print(f"kneec: failed: {cause}", file=sys.stderr, flush=True)
        self.receipt.status, self.receipt.error, self.receipt.rows = "failed", cause, 0
        self.receipt.seconds.total = self._elapsed()
        (self.output / SUBMISSION).unlink(missing_ok=True)
        self._write_receipt()

    def _clear_output(self) -> None:
        """Removes an earlier run's submission, so that it cannot be mistaken for this run's.

        OOF tables are kept, since they may be the only copy of hours of work.
        """
        self.output.mkdir(parents=True, exist_ok=True)
        for name in (SUBMISSION, MEMBERS):
            (self.output / name).unlink(missing_ok=True)
        self._write_receipt()

    def _resume(
        self, studies: list[StudyRef], results: RunResults, recorder: ReceiptRecorder, journal: Journal | None
    ) -> list[StudyRef]:
        """Reuses the studies that an interrupted run finished, and returns those that remain."""
        left = {study.uid: study for study in studies}
        for outcome in journal.resume() if journal else ():
            if left.pop(outcome.uid, None):
                recorder.study_done(outcome)
                results.add(outcome)
        self.receipt.resumed = len(studies) - len(left)
        return list(left.values())

    def _stream(
        self, pipeline: Pipeline, results: RunResults, recorder: ReceiptRecorder, journal: Journal | None
    ) -> None:
        receipt = self.receipt
        progress = ProgressLog(
            self.started, receipt.resumed, receipt.studies, self.plan.competition.limit_minutes
        )
        cpu = CpuClock()
        for outcome in pipeline.predict(results.members_of):
            _log_faults(outcome)
            recorder.study_done(outcome)
            results.add(outcome)
            if journal:
                journal.add(outcome)
            progress.advance()
        receipt.seconds.reading_cpu += cpu.lap()  # This process's own work counts as reading.

    def _log_damage(self) -> None:
        damage = self.receipt.damage
        if damage.slices or damage.degraded or damage.failed:
            log(
                f"damaged files: {damage.slices}; degraded studies: {len(damage.degraded)}; "
                f"failed studies: {len(damage.failed)}"
            )
        if damage.irregular:
            counts = (f"{kind} in {_studies(count)}" for kind, count in sorted(damage.irregular.items()))
            log(f"found these irregularities: {', '.join(counts)}")

    def _finish(self, results: RunResults) -> None:
        plan, receipt = self.plan, self.receipt
        outputs.write_atomically(self.output / MEMBERS, outputs.members_archive(results))
        submission = None
        receipt.rows = receipt.studies - len(receipt.damage.failed)
        if plan.task.kind == "oof":
            self._write_tables(results)
            (self.output / JOURNAL).unlink()
        elif plan.task.runs_every_member:
            scores = submission_scores(plan, results.predictions)
            submission = outputs.submission_table(results, scores)
            receipt.rows = len(scores)
        receipt.contributors = verified_contributors(plan, self.output / MEMBERS, submission)
        receipt.status, receipt.error = "ok", None
        receipt.seconds.total = self._elapsed()
        receipt.seconds.aggregation = receipt.seconds.total - receipt.seconds.setup - receipt.seconds.studies
        self._write_receipt()
        log(f"done in {receipt.seconds.total / 60:.1f} min, with predictions for {_studies(receipt.rows)}")
        if submission and plan.task.kind == "submit":
            outputs.write_atomically(self.output / SUBMISSION, submission)

    def _write_tables(self, results: RunResults) -> None:
        for family in self.plan.families:
            table = self.output / oof_file(family.name)
            contents = {table: outputs.oof_table(results, family)}
            if family.window_counts:
                contents[counts_file(table)] = results.by_count[family.name].archive(results.folds)
            for path, content in contents.items():
                if kept := outputs.write_keeping_earlier(path, content):
                    log(f"an earlier run's {path.name} was renamed to {kept.name}")

    def _write_receipt(self) -> None:
        outputs.write_atomically(
            self.output / RECEIPT, self.receipt.model_dump_json(indent=1).encode() + b"\n"
        )

    def _elapsed(self) -> float:
        return time.monotonic() - self.started


def _studies(count: int) -> str:
    return "1 study" if count == 1 else f"{count} studies"


def _log_faults(outcome: StudyOutcome) -> None:
    if outcome.damaged:
        log(
            f"could not read {len(outcome.damaged)} of study {outcome.uid}'s files, such as "
            f"{outcome.damaged[0]}"
        )
    if reason := outcome.failed or outcome.degraded:
        log(f"study {outcome.uid} {'failed' if outcome.failed else 'is degraded'}: {reason}")


def _task_studies(data: Path, plan: Plan) -> list[StudyRef]:
    studies = list_studies(data, plan.competition, plan.task.split)
    if plan.task.kind == "oof":
        folds = dict(plan.task.folds)
        listed, studies = len(studies), [study for study in studies if study.uid in folds]
        if not studies:
            raise RunError(
                f"there is nothing to predict: no study in {plan.competition.train.studies} is in a fold "
                "that a member held out"
            )
        log(
            f"predicting {len(studies)} of the {listed} training studies; "
            f"the plan assigns a fold to {_studies(len(folds))}"
        )
    return studies[: plan.task.limit]
