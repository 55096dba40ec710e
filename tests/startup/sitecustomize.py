"""Python runs this in each process that a test starts. Such a process mostly imports, which leaves no garbage."""

import atexit
import gc

gc.set_threshold(500_000)
atexit.register(gc.freeze)
