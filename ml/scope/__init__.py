"""Which films a model may be asked about."""
