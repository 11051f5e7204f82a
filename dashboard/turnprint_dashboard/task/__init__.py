"""The parts of the task page."""
