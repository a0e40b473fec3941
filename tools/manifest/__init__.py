"""Reads ops/manifest, and writes what follows from it. docs/manifest.md lists the keys."""
