"""The live loop: queue, engine, writes."""
