"""A profile of round numbers, on which prices can be worked out by hand."""

import yaml

from kneec import estimate, load_spec

ROUND = {
    "slow_day": 1.5,
    "start_seconds": 60,
    "weights_mb_per_second": 1e15,
    "load_seconds_per_member": 30,
    "compile_seconds": 0,
    "read_seconds_per_group": 0.5,
    "read_seconds_per_slice": 0.1,
    "reading_drag": 0,
    "gmac_per_second": 100,
    "head_seconds": 0,
    "aggregation_seconds": 6,
    "aggregation_seconds_per_member": 3,
    "host_gib": 30,
    "gpu_gib": 15,
    "lane_host_gib": 2,
    "reader_host_gib": 1,
    "lane_gpu_gib": 1,
}
NET = "families: [net]\nreducer: prob\n"
FROZEN = {"source": "mine", "file": "frozen.pt"}
PAIR = "families: [net, other]\nreducer: prob\n"


def figure(value, **fields):
    return {"value": value, "basis": "measured", "source": "this test", **fields}


def with_profile(folder, encoders=None, **figures):
    """Two members of ten windows. Each window takes 0.1 s, and reading a study 2 s."""
    profile = {"name": "round", "device": "cuda", "lanes": 2, "readers": 2}
    profile |= {key: figure(value) for key, value in (ROUND | figures).items()}
    profile["encoders"] = {"resnet18@64": figure(0.1)} if encoders is None else encoders
    (folder.path / "round.yaml").write_text(yaml.safe_dump(profile))
    return folder.catalog(profile="round.yaml").family(windows=10, checkpoints=["a.pt", "b.pt"])


def cost(folder, text=NET, studies=120, **counted):
    """`counted` stands for what a lock would hold: for each family, its compute and its members' stages."""
    spec = load_spec(folder.spec(text))
    plan = spec.plan()
    families = []
    for family in plan.families:
        if family.name in counted:
            compute, stages = counted[family.name]
            pairs = zip(family.members, stages, strict=True)
            members = tuple(member.model_copy(update={"stages": tuple(own)}) for member, own in pairs)
            family = family.model_copy(update={"compute": compute, "members": members})
        families.append(family)
    return estimate(plan.model_copy(update={"families": tuple(families)}), spec.catalog.profile, studies)
