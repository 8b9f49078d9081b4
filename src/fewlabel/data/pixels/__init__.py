"""From files to stored pixels."""
