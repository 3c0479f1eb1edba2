"""The learners' base classes, and what they and the sets stand on. For internal use."""
