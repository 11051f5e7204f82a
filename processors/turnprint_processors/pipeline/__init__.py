"""The pipeline detectors: from stage events to incidents, with no I/O."""
