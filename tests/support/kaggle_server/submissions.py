"""Submissions: the version runs again on the hidden studies, and its output is scored."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from tests.support.kaggle_server.sources import next_state
from tests.support.kaggle_server.wire import Refusal, page, timestamp


@dataclass
class Submission:
    ref: int
    description: str
    file: str = ""
    run: Future | None = None
    states: list = field(default_factory=lambda: [None])
    date: str = field(default_factory=timestamp)


class Submissions:
    def __init__(self, server):
        self._server = server
        self.made = []
        self.daily_limit = 5
        self.waiting = ["NOT_FOUND", "PENDING"]
        """What the first looks at a new submission find."""
        self.verdict = {}
        """Fields that replace those of every result."""
        self.routes = {
            "CreateCodeSubmission": self._create,
            "GetSubmission": self._get,
            "ListSubmissions": self._list,
        }

    def add(self, description, **about):
        self.made.append(submission := Submission(5000 + len(self.made), description, **about))
        return submission

    def _create(self, request):
        server, fields = self._server, request.fields
        kernel = f"{fields['kernelOwner']}/{fields['kernelSlug']}"
        _, version = server.kernels.find(request.user, kernel, fields["kernelVersion"])
        if fields["competitionName"] not in version.settings["competitionDataSources"]:
            raise Refusal(400, "The notebook must have the competition's data as a source")
        if version.settings["enableInternet"]:
            raise Refusal(400, "The notebook cannot use internet access in this competition")
        if (
            not version.result
            or version.result.state != "COMPLETE"
            or fields["fileName"] not in version.result.files
        ):
            raise Refusal(400, "Did not find the output file in a completed version")
        if len(self.made) >= self.daily_limit:
            raise Refusal(
                400, f"Your team has used its daily Submission allowance ({self.daily_limit}) today"
            )
        mounted = server.kernels.mount(version.settings)
        run = server.machine.start(version.settings["text"], mounted, server.data.hidden)
        about = {"file": fields["fileName"], "run": run, "states": [*self.waiting, None]}
        return {"ref": self.add(fields["submissionDescription"], **about).ref, "message": "Submitted"}

    def _get(self, request):
        submission = next((made for made in self.made if made.ref == request.fields["ref"]), None)
        if submission is None or (state := next_state(submission.states)) == "NOT_FOUND":
            raise Refusal(404, "Not found")
        if state == "PENDING" or not submission.run.done():
            return {"ref": submission.ref, "status": "PENDING"}
        return {"ref": submission.ref, "status": "COMPLETE", **self._result(submission), **self.verdict}

    def _result(self, submission):
        run = submission.run.result()
        if run.state != "COMPLETE" or submission.file not in run.files:
            return {"errorDescription": "Your notebook hit an unhandled error while rerunning your code."}
        try:
            return {"publicScore": f"{self._server.data.score(run.files[submission.file]):.5f}"}
        except (KeyError, ValueError):
            return {"errorDescription": "Your notebook generated a submission file with incorrect format."}

    def _list(self, request):
        listed = [{"ref": s.ref, "description": s.description, "date": s.date} for s in reversed(self.made)]
        return page(request, listed, "submissions", self._server.page_size)
