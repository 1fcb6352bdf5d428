"""The images that the scope check is fitted and measured on, and the fit itself."""
