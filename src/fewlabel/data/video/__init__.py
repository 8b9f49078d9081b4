"""Video files: their frames, the faces in them, and results along time."""
