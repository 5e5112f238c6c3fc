"""Starts hipkiln's hook, then the sitecustomize that this one hides.

Every Python of a build reads this file, so it must parse even in Python 2.
"""

import os
import sys

if sys.hexversion >= 0x03080000:
    import hipkiln_hook

    hipkiln_hook.install()

# The same import finds the next sitecustomize while this folder is off the path.
_ours = sys.modules.pop(__name__)
_folder = os.path.dirname(os.path.abspath(__file__))
_places = [(at, entry) for at, entry in enumerate(sys.path) if os.path.abspath(entry) == _folder]
for _at, _entry in _places:
    sys.path.remove(_entry)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _ours)
    for _at, _entry in _places:
        sys.path.insert(_at, _entry)
