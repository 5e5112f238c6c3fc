"""Has the stand-in generator build `logic.json` into a library: create_library.py OUTPUT."""

import os
import sys

from Tensile.TensileCreateLibrary import create_library

if __name__ == "__main__":
    create_library(os.path.abspath(sys.argv[1]))
