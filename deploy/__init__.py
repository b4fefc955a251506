"""What the Makefile runs to deploy a stack, to operate it, and to try its functions on this machine."""
