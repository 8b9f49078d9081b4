"""From the user's sources to decoded images: ``listing`` for training, ``inputs`` for prediction and scoring."""
