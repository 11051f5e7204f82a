"""Settings, one module for each role. Each comes from an option or a TURNPRINT_* variable."""
