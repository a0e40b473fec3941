# Written by ./dev generate from ops/manifest. Do not edit.
