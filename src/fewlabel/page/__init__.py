"""The labelling page: a server on this machine alone, and the plain HTML, CSS and JavaScript that it hands out."""
