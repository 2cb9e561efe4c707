"""A stand-in for Kaggle on the loopback interface. It keeps state, and really runs what is pushed to it.

`python -m tests.support.kaggle_server --help` starts it by itself.
"""

from tests.support.kaggle_server.data import CompetitionData, write_phantom_data
from tests.support.kaggle_server.machine import Machine
from tests.support.kaggle_server.server import KaggleServer

__all__ = ["CompetitionData", "KaggleServer", "Machine", "write_phantom_data"]
