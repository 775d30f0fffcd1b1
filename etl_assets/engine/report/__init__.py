"""What the sender of a file is told. It is made from facts and notices, and never from an engineer's message."""
