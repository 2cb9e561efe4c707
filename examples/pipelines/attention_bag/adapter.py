from src.config import load_config
from src.data import load_study
from src.models.net import BagNet


def read(study, settings):
    windows, positions, planes = load_study(study.folder, study.rows, load_config())
    return {"windows": windows, "positions": positions, "planes": planes}


class Adapted(BagNet):
    def forward(self, arrays):
        return super().forward(arrays["windows"], arrays["positions"], arrays["planes"])


def build(context):
    return Adapted(context.saved["config"])
