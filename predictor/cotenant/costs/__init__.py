"""What each operator, and a whole step, costs in FLOPs, bytes and memory."""
