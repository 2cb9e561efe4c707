"""What Kaggle's image is known to have: its C library and its modules."""

import sys
from functools import cache

from kneec.base.files import DATA
from kneec_runtime.plan import Frozen


class KaggleImage(Frozen):
    """The contents of `kaggle_modules.json`, which describes Kaggle's Docker image."""

    format: int
    about: str
    source: str
    glibc: tuple[int, int]
    present: frozenset[str]
    absent: frozenset[str]

    def has(self, module: str) -> bool:
        """Whether this module can be imported on Kaggle without a wheel."""
        if any(module == absent or module.startswith(f"{absent}.") for absent in self.absent):
            return False
        top = module.partition(".")[0]
        return top in sys.stdlib_module_names or top in self.present


@cache
def kaggle_image() -> KaggleImage:
    """Returns the description of Kaggle's image that ships with kneec."""
    return KaggleImage.model_validate_json((DATA / "kaggle_modules.json").read_bytes())
