"""The parts of `annpar.kafka`."""
