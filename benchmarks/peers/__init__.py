"""What a hospital would assemble instead."""
