"""What OpenMetadata reads, in the shape that it accepts."""
