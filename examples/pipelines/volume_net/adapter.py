from volnet.network import VolumeNet
from volnet.preprocess import load_volumes, read_settings


def read(study, settings):
    return {"volumes": load_volumes(study.folder, study.rows, read_settings())}


class Adapted(VolumeNet):
    def forward(self, arrays):
        return super().forward(arrays["volumes"][None])


def build(context):
    return Adapted(context.saved["config"].widths)
