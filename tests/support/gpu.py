import pytest

import uffmig
from uffmig.engines.device import Device

try:
    Device()
    _lack = ""
except uffmig.MissingComponentError as error:
    _lack = str(error)

needs_gpu = pytest.mark.skipif(bool(_lack), reason=_lack)
