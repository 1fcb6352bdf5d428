"""From a file's bytes to a film, and from a film to the network's input."""
