"""Turns a catalog's family entry into the Plan's Family, refusing combinations that have no meaning."""

from collections.abc import Mapping, Sequence

from kneec.base.yaml_document import Document
from kneec.spec.catalog_schema import CatalogFile, ManifestEntry
from kneec.spec.findings import by_finding, check_findings, declared_findings
from kneec.spec.inheritance import DeclaredFamily
from kneec.spec.lock_schema import LockedFamily
from kneec.spec.members import FOLD, extra_files, list_checkpoints, resolve_members
from kneec.spec.model_schema import CheckpointEntry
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
    """None for a family that has only OOF, and once a problem is reported."""
    entry = declared.entry
    if declared.owns("findings"):
        check_findings(document, declared.keys("findings"), entry.findings or (), findings)
    if entry.oof and _SCORING_KEYS.issuperset(declared.typed_in):
        return None
    before = len(document.problems)
    _check_keys(document, declared)
    sources_known = _check_names(document, declared, catalog)
    model = _model(declared, plugins)
    settings = inputs.get(entry.input or "")
    if model and settings:
        _check_combination(document, declared, model, settings)
    pooling = _pooling(document, declared, findings)
    checkpoints = list_checkpoints(document, declared, locked) if entry.checkpoints else []
    _check_files(document, declared, checkpoints)
    if len(document.problems) > before or not (model and settings and sources_known):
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


def _check_files(document: Document, declared: DeclaredFamily, checkpoints: list[CheckpointEntry]) -> None:
    """The lock, an upload and the receipt know a family's files by name alone."""
    entry, others = declared.entry, {}
    if frozen := entry.encoder_weights:
        others[frozen.source, frozen.file] = (*declared.keys("encoder_weights"), "file")
    for checkpoint in checkpoints:
        for name, place in extra_files(entry, checkpoint.fold).items():
            others[place] = (*declared.keys("extra_files"), name)
    sources = {checkpoint.file: entry.source for checkpoint in checkpoints}
    for (source, file), keys in others.items():
        if sources.setdefault(file, source) != source:
            document.report(keys, f"{declared.name} has two different files called {file}", "rename one")
        elif FOLD in file and not isinstance(entry.checkpoints, ManifestEntry):
            message = f"{FOLD} cannot be filled in for {file}"
            document.report(keys, message, "only `extra_files` may use it, and each checkpoint needs a fold")


def _check_keys(document: Document, declared: DeclaredFamily) -> None:
    entry = declared.entry
    needed = ("input", *(() if entry.model else ("encoder", "head")), "source", "checkpoints")
    if missing := [f"`{key}`" for key in needed if getattr(entry, key) is None]:
        help = "add what is missing; a family that is only scored has `oof` alone"
        document.report(("families", declared.name), f"{declared.name} lacks {', '.join(missing)}", help)
    has_slot_head = entry.head == "slot_attention"
    misplaced = {
        "encoder": entry.model and "`model` replaces it",
        "head": entry.model and "`model` replaces it",
        "encoder_weights": entry.model and "`model` replaces it",
        "options": not entry.model and "it goes with `model`",
        "include": not entry.model and "it goes with `model`",
        "extra_files": not entry.model and "it goes with `model`; a built-in head takes `encoder_weights`",
        "features": not has_slot_head and entry.features != "cls_mean" and "it goes with slot_attention",
        "slot_prior": not has_slot_head and "it goes with slot_attention",
    }
    for key, reason in misplaced.items():
        if reason and getattr(entry, key):
            document.report(
                declared.keys(key), f"`{key}` has no meaning in {declared.name}", reason, at_key=True
            )


def _check_names(document: Document, declared: DeclaredFamily, catalog: CatalogFile) -> bool:
    """Whether all its sources are known and sound."""
    entry = declared.entry
    if entry.input is not None:
        document.known(declared.keys("input"), "input", entry.input, document.names("inputs"))
    sources = [] if entry.source is None else [(declared.keys("source"), entry.source)]
    if entry.encoder_weights:
        sources.append(((*declared.keys("encoder_weights"), "source"), entry.encoder_weights.source))
    for name, extra in entry.extra_files.items():
        if not isinstance(extra, str) and extra.source:
            sources.append(((*declared.keys("extra_files"), name, "source"), extra.source))
    for keys, name in sources:
        document.known(keys, "source", name, document.names("sources"))
    return all(name in catalog.sources for _, name in sources)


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


def _check_combination(document: Document, declared: DeclaredFamily, model: Model, settings: Input) -> None:
    entry = declared.entry
    if _takes_arrays(declared, settings) and entry.model:
        for key in ("resolution", "windows", "view"):
            if key in declared.typed_in and getattr(entry, key) not in (None, "plain"):
                message = f"`{key}` has no meaning in {declared.name}"
                help = f"input {entry.input!r} declares no `slices`, so the model gets its arrays as they are"
                document.report(declared.keys(key), message, help, at_key=True)
    elif problem := feed_problem(model.feed, settings):
        message = f"{entry.head or entry.model} cannot read input {entry.input!r}"
        document.report(declared.keys("head" if entry.head else "model"), message, f"it {problem}")
    elif entry.windows and (problem := windows_problem(entry.windows, model.feed, settings)):
        document.report(declared.keys("windows"), problem, f"set `windows` in {declared.name}")
    if entry.pooling and model.feed != "slot":
        help = "only a head that predicts each window alone, such as slot_attention, is pooled"
        document.report(declared.keys("pooling"), f"`pooling` has no meaning in {declared.name}", help)
    if entry.view == "reversed" and model.feed == "token":
        document.report(
            declared.keys("view"), "this head's three channels are one slice: none can be reversed"
        )
    if entry.view == "mirrored" and settings.slot_sizes and not settings.planes:
        document.report(declared.keys("view"), "the mirrored view needs planes", "give the input `planes`")


def _pooling(document: Document, declared: DeclaredFamily, findings: Sequence[str]) -> tuple[Pooling, ...]:
    typed = by_finding(document, declared.keys("pooling"), declared.entry.pooling, findings)
    own = declared_findings(declared.entry.findings, findings) or findings
    for finding, (keys, _) in typed.items():
        if finding not in own and declared.owns("pooling"):
            document.report(keys, f"{declared.name} does not predict {finding}", "take it out", at_key=True)
    pooling = tuple(typed[finding][1] if finding in typed else "mean" for finding in own)
    return () if set(pooling) == {"mean"} else pooling
