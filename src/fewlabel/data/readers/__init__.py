"""From a folder, a table or an array to a catalogue of images."""
