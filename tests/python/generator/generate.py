"""Runs the stand-in generator: generate.py OUTPUT [PARAMETER=VALUE...]."""

import sys

from Tensile.TensileCreateLibrary import main

if __name__ == "__main__":
    main(sys.argv[1], dict(word.split("=") for word in sys.argv[2:]))
