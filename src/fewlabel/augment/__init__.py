"""Augmentation of whole batches of uint8 tensors, with a separate draw for each image."""
