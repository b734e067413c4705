"""The live service from outside: find it, attach, send to it, and read its snapshots."""
