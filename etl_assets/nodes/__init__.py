"""Item nodes: small classes, wired into a tree, through which Python objects stream one at a time."""
