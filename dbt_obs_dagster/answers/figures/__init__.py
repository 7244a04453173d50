"""What `why` tells from the marts: a usual duration, advice, and the last cost."""
