from src.data import CONFIG, read_stacks
from src.models import CropClassifier, Localiser


def read(study, settings):
    return read_stacks(study.folder, study.rows, CONFIG)


class Crops(Localiser):
    def forward(self, arrays):
        return {"crops": self.crop(arrays["stacks"]), "mask": arrays["mask"]}


class Adapted(CropClassifier):
    def forward(self, arrays):
        return super().forward(arrays["crops"][None], arrays["mask"][None])


def locate(context):
    return Crops(context.saved["config"])


def build(context):
    return Adapted(context.saved["config"])
