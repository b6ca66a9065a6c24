"""Live devices that the recorder receives samples from."""
