"""One run: its request, its folder, and the way from its plan to its result."""
