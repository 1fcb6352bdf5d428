"""What passes between a hub and its sites: messages, recipes and reports."""
