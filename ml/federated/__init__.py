"""What turns the sites' training into one model: updates, their bounds and their mean."""
