"""From what the sources say to classes, roles and splits."""
