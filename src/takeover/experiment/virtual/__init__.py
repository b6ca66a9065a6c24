"""Virtual participants: seeded drivers with known effects. They test the pipeline, and are no evidence about people."""
