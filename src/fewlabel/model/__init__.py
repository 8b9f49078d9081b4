"""The trained model: how it predicts, and how it is saved and loaded."""
