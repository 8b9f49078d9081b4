"""The one exception that users are meant to see."""


class FewlabelError(Exception):
    """A mistake in the user's input or settings. The message names the cause and, where it can, the way out."""
