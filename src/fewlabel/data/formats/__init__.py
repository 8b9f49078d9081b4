"""Label formats: how questions go out to a labelling tool, and how its labels come back."""
