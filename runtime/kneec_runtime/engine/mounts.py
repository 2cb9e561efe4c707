"""Finds the competition's data and the weights in the few places where Kaggle mounts them."""

from pathlib import Path

from kneec_runtime.errors import RunError
from kneec_runtime.plan import Mount, Part, Plan
from kneec_runtime.plan.layout import competition_folder, mount_folder


def find_competition(root: Path, plan: Plan) -> Path:
    """Returns the folder of the competition's data, or raises RunError if it is not mounted."""
    competition = plan.competition
    folders = [competition_folder(root, competition.slug), root / competition.slug]
    for folder in folders:
        if any((folder / table).is_file() for table in plan.series_tables):
            return folder
    places = " or ".join(map(str, folders))
    raise RunError(f"the competition is not mounted: there is no {plan.series_tables[0]} in {places}")


def find_parts(root: Path, plan: Plan) -> dict[Part, Path]:
    """Finds every file that the plan needs. Raises RunError listing the missing files and what needs them."""
    folders = {mount: _folders(root, mount, plan) for mount in plan.mounts}
    paths, missing = {}, []
    for part, members in plan.attached.items():
        found = [path for folder in folders[part.mount] if (path := folder / part.mounted_file).is_file()]
        if found:
            paths[part] = found[0]
        else:
            absent = "" if folders[part.mount] else ", which is not mounted"
            missing.append(f"\n  {', '.join(members)}: {part.file} in {part.mount.kind} {part.mount}{absent}")
    if missing:
        raise RunError(f"files are missing under {root}:{''.join(missing)}")
    return paths


def _folders(root: Path, mount: Mount, plan: Plan) -> list[Path]:
    usual = mount_folder(root, mount, account="*").relative_to(root)
    patterns = [usual, Path(usual.parts[0], "organizations", *usual.parts[1:])]
    # A mount directly under the root does not show its owner, so it is used only if its slug is unique.
    if sum(other.slug == mount.slug for other in plan.mounts) == 1:
        patterns.append(Path(mount.slug))
    # Kaggle takes owners and frameworks in any case, and mounts them in lower case.
    spellings = dict.fromkeys(spell(pattern.as_posix()) for pattern in patterns for spell in (str, str.lower))
    others = {mount_folder(root, other, account="*") for other in plan.mounts if other != mount}
    return [folder for text in spellings for folder in sorted(root.glob(text)) if folder not in others]
