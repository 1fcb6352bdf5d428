"""A version on this hospital's own labelled films: the report, and local operating points."""
