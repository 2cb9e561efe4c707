"""With this folder on PYTHONPATH, every open of a DICOM file in any Python process waits as on Kaggle."""

import sys
import time

OPEN_SECONDS = 0.010


def _delay(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".dcm"):
        time.sleep(OPEN_SECONDS)


sys.addaudithook(_delay)
