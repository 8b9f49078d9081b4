"""Statistics on arrays: nothing here knows about networks, images or files."""
