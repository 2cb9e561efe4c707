"""Turns a catalog's family entry into the Plan's Family, refusing combinations that have no meaning."""

from collections.abc import Mapping, Sequence

from kneec.base.yaml_document import Document, KeyPath
from kneec.spec.catalog_schema import CatalogFile, FamilyEntry
from kneec.spec.family_problems import FamilyProblems
from kneec.spec.findings import by_finding, check_findings, declared_findings
from kneec.spec.inheritance import DeclaredFamily
from kneec.spec.lock_schema import LockedFamily
from kneec.spec.members import FOLD, extra_files, list_checkpoints, resolve_members
from kneec.spec.model_schema import CheckpointEntry, ManifestEntry
from kneec.spec.plugin_files import PluginReader
from kneec.spec.windows import all_windows, feed_problem, windows_problem
from kneec_runtime.plan import BuiltinModel, Family, Input, Model, PluginModel
from kneec_runtime.plan.families import Pooling

_SCORING_KEYS = {"oof", "folds", "trained_on", "seconds_per_study", "findings"}


def resolve_family(
    document: Document,
    declared: DeclaredFamily,
    catalog: CatalogFile,
    inputs: Mapping[str, Input],
    findings: Sequence[str],
    locked: LockedFamily,
    plugins: PluginReader,
) -> Family | None:
    """Checks a family's entry and returns its Family.

    Returns None if the family has only an OOF table, or if a problem was reported to `document`.
    """
    entry = declared.entry
    if declared.owns("findings"):
        check_findings(document, declared.keys("findings"), entry.findings or (), findings)
    if entry.oof and _SCORING_KEYS.issuperset(declared.typed_in):
        return None
    before, problems = len(document.problems), FamilyProblems(document, declared)
    _check_keys(problems, declared)
    sources_known = _check_names(problems, declared, catalog)
    model = _model(declared, plugins)
    settings = inputs.get(entry.input or "")
    if model and settings:
        _check_combination(problems, declared, model, settings)
    pooling = _pooling(document, declared, findings)
    checkpoints = list_checkpoints(problems, declared, locked) if entry.checkpoints else []
    _check_files(problems, declared, checkpoints)
    if problems.found or len(document.problems) > before or not (model and settings and sources_known):
        return None
    members, encoder_weights = resolve_members(declared, checkpoints, catalog, locked)
    takes_arrays = _takes_arrays(declared, settings)
    is_locked = any(member.checkpoint.sha256 for member in members)
    return Family(
        name=declared.name,
        group=entry.input or "",
        model=model,
        resolution=0 if takes_arrays else entry.resolution or settings.size,
        windows=0 if takes_arrays else entry.windows or all_windows(model.feed, settings),
        members=members,
        view=entry.view,
        findings=declared_findings(entry.findings, findings),
        pooling=pooling,
        encoder_weights=encoder_weights,
        # The longest prefix goes first, so that the order in which they were typed does not matter.
        rename=tuple(sorted(entry.rename.items(), key=lambda rule: (-len(rule[0]), rule))),
        compute=locked.compute if is_locked else None,
        measured=locked.measured if is_locked else None,
        seconds_per_study=entry.seconds_per_study,
        route=entry.route,
        ignore=tuple(sorted(set(entry.ignore))),
    )


def _takes_arrays(declared: DeclaredFamily, settings: Input) -> bool:
    return declared.is_step or not settings.slot_sizes


def _check_files(
    problems: FamilyProblems, declared: DeclaredFamily, checkpoints: list[CheckpointEntry]
) -> None:
    """Reports two different files of a family that have the same name.

    The lock and the uploads identify a family's files by name.
    """
    entry = declared.entry
    others: dict[tuple[str, str], tuple[str, str]] = {}
    if frozen := entry.encoder_weights:
        others[frozen.source, frozen.file] = "encoder_weights", "file"
    for checkpoint in checkpoints:
        for name, place in extra_files(entry, checkpoint.fold).items():
            others[place] = "extra_files", name
    sources = {checkpoint.file: entry.source for checkpoint in checkpoints}
    for (source, file), (key, part) in others.items():
        if sources.setdefault(file, source) != source:
            message, help = f"{declared.name} has two different files called {file}", "rename one of them"
        elif FOLD in file and not isinstance(entry.checkpoints, ManifestEntry):
            message = f"{FOLD} cannot be filled in for {file}"
            help = "only `extra_files` may use it, and then each checkpoint needs a fold"
        else:
            continue
        problems.report(key, message, help, given=("checkpoints", "source"), inside=(part,))


def _check_keys(problems: FamilyProblems, declared: DeclaredFamily) -> None:
    """Checks that the family has the keys that its kind of model needs, and no others."""
    entry = declared.entry
    needed = ("input", *(() if entry.model else ("encoder", "head")), "source", "checkpoints")
    if missing := [key for key in needed if getattr(entry, key) is None]:
        help = "\n".join(f"`{key}`: {FamilyEntry.model_fields[key].description}" for key in missing)
        if entry.oof:
            help += "\nTo score its OOF table without building it, give the family only `oof`."
        names = ", ".join(f"`{key}`" for key in missing)
        problems.report(missing[0], f"{declared.name} lacks {names}", help, given=missing[1:])
    if entry.model:
        unused = dict.fromkeys(("encoder", "head", "encoder_weights"), "your own `model` replaces it")
    else:
        unused = dict.fromkeys(("options", "include", "extra_files"), "it is only for your own `model`")
    if entry.head != "slot_attention":
        unused |= dict.fromkeys(("features", "slot_prior"), "it is only for the slot_attention head")
    for key, reason in unused.items():
        if getattr(entry, key) != FamilyEntry.model_fields[key].default:
            problems.report_unused(key, reason, given=("model", "head"))


def _check_names(problems: FamilyProblems, declared: DeclaredFamily, catalog: CatalogFile) -> bool:
    """Reports an unknown input or source, and returns whether all the family's sources are valid."""
    entry = declared.entry
    if entry.input is not None:
        problems.check_name("input", "inputs", entry.input)
    sources: list[tuple[str, KeyPath, str]] = [] if entry.source is None else [("source", (), entry.source)]
    if entry.encoder_weights:
        sources.append(("encoder_weights", ("source",), entry.encoder_weights.source))
    for name, extra in entry.extra_files.items():
        if not isinstance(extra, str) and extra.source:
            sources.append(("extra_files", (name, "source"), extra.source))
    for key, inside, name in sources:
        problems.check_name(key, "sources", name, inside=inside)
    return all(name in catalog.sources for *_, name in sources)


def _model(declared: DeclaredFamily, plugins: PluginReader) -> Model | None:
    entry = declared.entry
    if entry.model:
        code = plugins.read(declared.keys("model"), entry.model, entry.options)
        return PluginModel(code=code) if code else None
    if not (entry.encoder and entry.head):
        return None
    return BuiltinModel(
        encoder=entry.encoder, head=entry.head, features=entry.features, slot_prior=entry.slot_prior
    )


def _check_combination(
    problems: FamilyProblems, declared: DeclaredFamily, model: Model, settings: Input
) -> None:
    """Checks that the family's model, windows and view suit its input."""
    entry, model_key = declared.entry, "head" if declared.entry.head else "model"
    if _takes_arrays(declared, settings) and entry.model:
        reason = f"input {entry.input!r} declares no `slices`, so the model gets its arrays as they are"
        for key in ("resolution", "windows", "view"):
            if getattr(entry, key) not in (None, "plain"):
                problems.report_unused(key, reason, given=("input", "model"))
    elif problem := feed_problem(model.feed, settings):
        message = f"{entry.head or entry.model} cannot read input {entry.input!r}"
        problems.report(model_key, message, f"it {problem}", given=("input",))
    elif entry.windows and (problem := windows_problem(entry.windows, model.feed, settings)):
        help = f"set `windows: {all_windows(model.feed, settings)}` in {declared.name}"
        problems.report("windows", problem, help, given=("input", model_key))
    if entry.pooling and model.feed != "slot":
        reason = "it is only for a head that predicts each window alone, such as slot_attention"
        problems.report_unused("pooling", reason, given=(model_key,))
    if entry.view == "reversed" and model.feed == "token":
        message = "this head's three channels are the same slice, so none can be reversed"
        problems.report("view", message, f"set `view: plain` in {declared.name}", given=(model_key,))
    if entry.view == "mirrored" and settings.slot_sizes and not settings.planes:
        help = f"list each slot's plane under `planes` in input {entry.input!r}"
        problems.report("view", "the mirrored view needs planes", help, given=("input",))


def _pooling(document: Document, declared: DeclaredFamily, findings: Sequence[str]) -> tuple[Pooling, ...]:
    typed = by_finding(document, declared.keys("pooling"), declared.entry.pooling, findings)
    own = declared_findings(declared.entry.findings, findings) or findings
    for finding, (keys, _) in typed.items():
        if finding not in own and declared.owns("pooling"):
            document.report(
                keys,
                f"{declared.name} does not predict {finding}",
                "remove this entry, or add it to `findings`",
                at_key=True,
            )
    pooling = tuple(typed[finding][1] if finding in typed else "mean" for finding in own)
    return () if set(pooling) == {"mean"} else pooling
