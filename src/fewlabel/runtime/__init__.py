"""What any part of the program needs: files, locks, the cache, progress, seeds and processes."""
