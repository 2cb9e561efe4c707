"""Describes a plan in words, for the comment at the top of the kernel and for `kneec plan`."""

from kneec.base.text import counted
from kneec.cost.basis import BasisShares
from kneec_runtime.plan import Blend, BuiltinModel, Family, Group, Plan

_TIMING_SOURCES = {
    "measured": "your own calibration",
    "published": "timings that others published",
    "estimated": "rough estimates",
}


def describe_timings(shares: BasisShares) -> str:
    """A sentence that says how far a run time can be trusted."""
    percents = {_TIMING_SOURCES[basis]: round(100 * share) for basis, share in shares.items()}
    parts = [f"{percent}% on {source}" for source, percent in percents.items() if percent]
    return f"The run time rests {' and '.join(parts) or 'on rough estimates'}."


def headline(plan: Plan) -> str:
    """Returns a line such as "2 families, 10 members, 2 decode groups"."""
    families, members = (
        counted(len(plan.families), "family", "families"),
        counted(len(plan.members), "member"),
    )
    steps = f", {counted(len(plan.steps), 'learned step')}" if plan.steps else ""
    return f"{families}, {members}, {counted(len(plan.decode_groups), 'decode group')}{steps}"


def unpinned_note(plan: Plan) -> str | None:
    """Returns a note that names the members whose checkpoints are not locked, or None if all are."""
    unpinned = set(plan.unpinned)
    names = []
    for family in plan.steps_and_families:
        own = [member.name for member in family.members if member.name in unpinned]
        names += [family.name] if len(own) == len(family.members) else own
    return f"run `kneec lock` to check and pin the weights of {', '.join(names)}" if names else None


def describe_group(group: Group) -> str:
    """Describes a decode group in one line: what makes it, and how large it is."""
    settings, size = group.input, group.measured
    if settings.slot_sizes:
        contents = f"{sum(settings.slot_sizes)} slices at {settings.size} px"
    elif size:
        studies = counted(size.real_studies, "study", "studies") if size.real_studies else "a phantom"
        contents = f"{size.mean_bytes / 1e6:.3g} MB of arrays a study, measured on {studies}"
    else:
        contents = "any arrays"
    maker = (
        f"learned step {describe_model(group.step)} on {group.step.group}" if group.step else settings.label
    )
    return ", ".join((maker, contents, *settings.details))


def describe_model(family: Family) -> str:
    """Describes a family's model in one line: its encoder and head, or its plug-in, and its resolution."""
    model = family.model
    if isinstance(model, BuiltinModel):
        return f"{model.encoder} at {family.resolution} px, {model.head}"
    function = f"{model.code.file}:{model.code.function}"
    return function if family.takes_arrays else f"{function} at {family.resolution} px"


def describe_family(family: Family) -> str:
    """Describes a family in one line: its members, its model and its input."""
    windows = counted(family.windows, "token" if family.model.feed == "token" else "window")
    if family.window_counts:
        windows += f" (and every count up to {family.encoded_windows})"
    given = "the arrays" if family.takes_arrays else windows
    view = "" if family.view == "plain" else f", {family.view}"
    members = counted(len(family.members), "member")
    outputs = f"; predicts {', '.join(family.findings)}" if family.findings else ""
    return f"{members}, {describe_model(family)}, {given} of {family.group}{view}{outputs}"


def describe_blend(blend: Blend) -> str:
    """Describes a blend in one line: its reducer and the weight of each source."""
    terms = ", ".join(f"{term.source} {_weights(term.weights)}" for term in blend.terms)
    folds = f" (members first by {blend.fold_reducer})" if blend.fold_reducer else ""
    return f"{blend.name or 'submission'} = {blend.reducer} mean{folds} of {terms}"


def _weights(weights: tuple[float, ...]) -> str:
    low, high = min(weights), max(weights)
    return f"{low:.3g}" if low == high else f"{low:.3g}-{high:.3g} by finding"


def summary_lines(plan: Plan, plan_hash: str) -> list[str]:
    """Returns the description of the whole plan that opens the kernel script."""
    return [
        f"{plan.name}: {headline(plan)}; task: {plan.task.kind}",
        f"plan {plan_hash}",
        *plan.warnings,
        *filter(None, [unpinned_note(plan)]),
        *component_lines(plan),
    ]


def component_lines(plan: Plan) -> list[str]:
    """A line for each input, family and blend of the plan."""
    return [
        *(f"input   {group.name}: {describe_group(group)}" for group in plan.all_groups),
        *(f"family  {family.name}: {describe_family(family)}" for family in plan.families),
        *(f"blend   {describe_blend(blend)}" for blend in plan.blends),
    ]
