"""Local mode: the deployment's handlers on one machine, against an embedded AWS emulator."""
