"""The way in over HTTP. This level is what all routes share; each feature has a folder."""
