"""What can be wrong with a channel. Of several faults, the first in this order is reported."""

from typing import Literal

Condition = Literal["ok", "silent", "duplicate", "noise", "clipping", "offset"]
