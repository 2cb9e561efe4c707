from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
TARGETS = [
    *("ACL", "MCL", "Medial Meniscus", "Lateral Meniscus", "Medial OA", "Lateral OA", "PF OA"),
    *("Effusion", "Synovitis", "Baker's", "Contusion", "Fracture"),
]


def load_config():
    return yaml.safe_load((ROOT / "config.yaml").read_text())
