"""A plan in words, for the top of the kernel and for `kneec plan`."""

from kneec.base.text import counted
from kneec_runtime.plan import Blend, BuiltinModel, Family, Group, Plan


def headline(plan: Plan) -> str:
    families, members = (
        counted(len(plan.families), "family", "families"),
        counted(len(plan.members), "member"),
    )
    steps = f", {counted(len(plan.steps), 'learned step')}" if plan.steps else ""
    return f"{families}, {members}, {counted(len(plan.decode_groups), 'decode group')}{steps}"


def unpinned_note(plan: Plan) -> str | None:
    unpinned = set(plan.unpinned)
    names = []
    for family in plan.steps_and_families:
        own = [member.name for member in family.members if member.name in unpinned]
        is_range = len(own) == len(family.members) > 1 and own[-1] == f"{family.name}/{len(own) - 1}"
        names += [f"{family.name}/0-{len(own) - 1}"] if is_range else own
    return f"unpinned until `kneec lock`: {', '.join(names)}" if names else None


def describe_group(group: Group) -> str:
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
    model = family.model
    if isinstance(model, BuiltinModel):
        return f"{model.encoder} at {family.resolution} px, {model.head}"
    function = f"{model.code.file}:{model.code.function}"
    return function if family.takes_arrays else f"{function} at {family.resolution} px"


def describe_family(family: Family) -> str:
    windows = counted(family.windows, "token" if family.model.feed == "token" else "window")
    if family.window_counts:
        windows += f" (and every count up to {family.encoded_windows})"
    given = "the arrays" if family.takes_arrays else windows
    view = "" if family.view == "plain" else f", {family.view}"
    members = counted(len(family.members), "member")
    outputs = f"; predicts {', '.join(family.findings)}" if family.findings else ""
    return f"{members}, {describe_model(family)}, {given} of {family.group}{view}{outputs}"


def describe_blend(blend: Blend) -> str:
    terms = ", ".join(f"{term.source} {_weights(term.weights)}" for term in blend.terms)
    folds = f" (members first by {blend.fold_reducer})" if blend.fold_reducer else ""
    return f"{blend.name or 'submission'} = {blend.reducer} mean{folds} of {terms}"


def _weights(weights: tuple[float, ...]) -> str:
    low, high = min(weights), max(weights)
    return f"{low:.3g}" if low == high else f"{low:.3g}-{high:.3g} by finding"


def summary_lines(plan: Plan) -> list[str]:
    return [
        f"{plan.name}: {headline(plan)}; task: {plan.task.kind}",
        f"plan {plan.sha256}",
        *plan.warnings,
        *filter(None, [unpinned_note(plan)]),
        *(f"input   {group.name}: {describe_group(group)}" for group in plan.all_groups),
        *(f"family  {family.name}: {describe_family(family)}" for family in plan.families),
        *(f"blend   {describe_blend(blend)}" for blend in plan.blends),
    ]
