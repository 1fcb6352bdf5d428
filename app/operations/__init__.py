"""What an admin does with a node as a whole: open it, federate it, check it, back it up."""
