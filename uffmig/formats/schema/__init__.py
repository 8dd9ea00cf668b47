"""Wire formats. The _pb2 files are written by scripts/generate-schemas."""
