"""A plan in words, for the top of the kernel and for `kneec plan`."""

from kneec.base.text import counted
from kneec_runtime.plan import Blend, BuiltinModel, Family, Input, Plan


def headline(plan: Plan) -> str:
    families, members = (
        counted(len(plan.families), "family", "families"),
        counted(len(plan.members), "member"),
    )
    return f"{families}, {members}, {counted(len(plan.groups), 'decode group')}"


def unpinned_note(plan: Plan) -> str | None:
    unpinned = set(plan.unpinned)
    names = []
    for family in plan.families:
        own = [member.name for member in family.members if member.name in unpinned]
        names += [f"{family.name}/0-{len(own) - 1}"] if len(own) == len(family.members) > 1 else own
    return f"unpinned until `kneec lock`: {', '.join(names)}" if names else None


def describe_input(settings: Input) -> str:
    slices = f"{sum(settings.slot_sizes)} slices at {settings.size} px"
    return ", ".join((settings.label, slices, *settings.details))


def describe_model(family: Family) -> str:
    model = family.model
    if isinstance(model, BuiltinModel):
        return f"{model.encoder} at {family.resolution} px, {model.head}"
    return f"{model.code.file}:{model.code.function} at {family.resolution} px"


def describe_family(family: Family) -> str:
    windows = counted(family.windows, "token" if family.model.feed == "token" else "window")
    view = "" if family.view == "plain" else f", {family.view}"
    members = counted(len(family.members), "member")
    return f"{members}, {describe_model(family)}, {windows} of {family.group}{view}"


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
        *(f"input   {group.name}: {describe_input(group.input)}" for group in plan.groups),
        *(f"family  {family.name}: {describe_family(family)}" for family in plan.families),
        *(f"blend   {describe_blend(blend)}" for blend in plan.blends),
    ]
