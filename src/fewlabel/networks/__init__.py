"""Backbones, the frozen trunk with its cache, and the network that is trained on top."""
