"""The plan: the immutable description of a run, which pricing, diffing, rendering and the kernel all read."""

from collections.abc import Callable
from typing import Literal

from kneec_runtime.plan.accelerator import DEFAULT_ACCELERATOR, Accelerator
from kneec_runtime.plan.base import Frozen
from kneec_runtime.plan.code import Plugin
from kneec_runtime.plan.competition import Competition
from kneec_runtime.plan.ensemble import Blend, family_shares
from kneec_runtime.plan.families import Family, Member
from kneec_runtime.plan.groups import Group
from kneec_runtime.plan.identity import stable_hash
from kneec_runtime.plan.mounts import Mount, Part


class VerifySample(Frozen):
    """Asks a `verify` run to predict `count` of the `candidates` studies with the given members."""

    members: tuple[str, ...]
    candidates: tuple[str, ...]
    count: int


class Task(Frozen):
    """The kind of run, which decides what is predicted and written. Only `submit` writes a submission.

    rehearse:  training studies with every member, for the receipt.
    oof:       training studies with the members that held each out, into `oof_FAMILY.csv`.
    calibrate: a rehearsal that tries the compiler however short it is, and keeps it if it is faster.
    verify:    a few studies of either split, each with the members that its sample names.
    """

    kind: Literal["submit", "rehearse", "oof", "calibrate", "verify"] = "submit"
    limit: int | None = None
    """If set, only this many training studies are predicted, from the top of the table."""
    folds: tuple[tuple[str, int], ...] = ()
    """For an `oof` run, the studies to predict, each with the fold that held it out."""
    samples: tuple[VerifySample, ...] = ()
    """For a `verify` run, the studies to predict and the members to predict them with."""
    may_compile: bool = True
    """If false, only families that are pinned to the compiled route are compiled, however long the run."""

    @property
    def runs_every_member(self) -> bool:
        """Whether every member predicts every study. Only such a run can be blended and extrapolated."""
        return self.kind not in ("oof", "verify")

    @property
    def split(self) -> Literal["test", "train"]:
        return "test" if self.kind == "submit" else "train"


class Plan(Frozen):
    """Everything that a kernel needs for one run: its inputs, models, blends, limits and task."""

    format: Literal[1] = 1
    name: str
    competition: Competition
    groups: tuple[Group, ...]
    """The inputs that families use. `all_groups` also has the inputs that only learned steps use."""
    families: tuple[Family, ...]
    blends: tuple[Blend, ...]
    cap: float
    trial: bool = False
    max_failed: float = 0.01
    task: Task = Task()
    stand_ins: tuple[str, ...] = ()
    """The members that have random weights in place of real ones, in a synthetic run."""
    synthetic: bool = False
    wheels: tuple[Part, ...] = ()
    """The Python wheels that are installed before any worker process starts."""
    code_archive: Part | None = None
    """An uploaded archive of the plug-ins' files, used when they are too large for the kernel's script."""
    accelerator: Accelerator = DEFAULT_ACCELERATOR

    @property
    def sha256(self) -> str:
        return stable_hash(self)

    @property
    def series_tables(self) -> tuple[str, ...]:
        """The series tables that the task can use. A data folder must have at least one of them."""
        train, test = self.competition.train.series, self.competition.test.series
        return {"submit": (test,), "verify": (train, test)}.get(self.task.kind, (train,))

    @property
    def members(self) -> tuple[Member, ...]:
        return tuple(member for family in self.families for member in family.members)

    @property
    def all_groups(self) -> tuple[Group, ...]:
        """Every group, ordered so that each comes after the group that it is computed from."""
        return tuple({link.name: link for group in self.groups for link in group.chain}.values())

    @property
    def decode_groups(self) -> tuple[Group, ...]:
        """The groups that are decoded from DICOM files, rather than computed by a learned step."""
        return tuple(group for group in self.all_groups if not group.step)

    @property
    def steps(self) -> tuple[Family, ...]:
        return tuple(group.step for group in self.all_groups if group.step)

    @property
    def steps_and_families(self) -> tuple[Family, ...]:
        """Every model that has weights: the learned steps, and then the families."""
        return (*self.steps, *self.families)

    @property
    def parts(self) -> dict[Part, list[str]]:
        """Maps each weights file to the names of the members that need it."""
        users: dict[Part, list[str]] = {}
        for family in self.steps_and_families:
            for member in family.members:
                for part in family.parts(member):
                    users.setdefault(part, []).append(member.name)
        return users

    @property
    def attached(self) -> dict[Part, list[str]]:
        """Maps each file that the kernel reads from a mount (weights, wheels or code) to what needs it."""
        archive = {self.code_archive: ["the plug-ins"]} if self.code_archive else {}
        return self.parts | {wheel: ["the catalog's wheels"] for wheel in self.wheels} | archive

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return tuple(dict.fromkeys(part.mount for part in self.attached))

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        users = [*(group.input for group in self.all_groups), *(f.model for f in self.steps_and_families)]
        return tuple(dict.fromkeys(user.code for user in users if hasattr(user, "code")))

    @property
    def unpinned(self) -> tuple[str, ...]:
        """The names of the members that have a file whose hash is not locked."""
        return tuple(
            member.name
            for family in self.steps_and_families
            for member in family.members
            if any(part.sha256 is None for part in family.parts(member))
        )

    @property
    def warnings(self) -> list[str]:
        """The warnings that every output about this plan must show."""
        said = ["TRIAL: this plan may not finish in time"] if self.trial else []
        if self.synthetic:
            members = "1 member has" if len(self.stand_ins) == 1 else f"{len(self.stand_ins)} members have"
            said.append(f"SYNTHETIC: phantom studies; {members} stand-in weights")
        return said

    def with_models(self, edit: Callable[[Family], Family]) -> "Plan":
        """Returns a copy of this plan with `edit` applied to every learned step and every family."""
        groups = tuple(group.with_steps(edit) for group in self.groups)
        return self.model_copy(update={"groups": groups, "families": tuple(map(edit, self.families))})

    def group_of(self, family: Family) -> Group:
        return next(link for group in self.groups for link in group.chain if link.name == family.group)

    def findings_of(self, family: Family) -> tuple[str, ...]:
        """The findings that the family's members predict, in the order of their predictions."""
        return family.findings or self.competition.findings

    def columns_of(self, family: Family) -> list[int]:
        """The position of each of the family's findings among the competition's."""
        return list(map(self.competition.findings.index, self.findings_of(family)))

    def member_shares(self) -> dict[str, dict[str, float]]:
        """Maps each finding to the members that have weight in it, each with its overall weight."""
        shares = family_shares(self.blends)
        return {
            finding: {
                member.name: shares[family.name][column] / len(family.members)
                for family in self.families
                if shares[family.name][column] > 0
                for member in family.members
            }
            for column, finding in enumerate(self.competition.findings)
        }
