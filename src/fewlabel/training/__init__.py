"""The one training loop, with its feeds, optimiser and checkpoints."""
