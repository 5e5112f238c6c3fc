"""A small kernel generator with the entry points that `hipkiln run --tensile` adapts."""
