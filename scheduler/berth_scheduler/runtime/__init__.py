"""What Berth's processes share: the event loop, logging, listening, health and memory settings."""
