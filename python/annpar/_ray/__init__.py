"""The parts of `annpar.ray`."""
