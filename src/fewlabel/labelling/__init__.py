"""The loop behind ``label``: from a folder and some class names to a labelled set."""
