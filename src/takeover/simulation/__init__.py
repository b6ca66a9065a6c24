"""Roads, the `World` interface and its back ends. Units are SI, angles are radians, and the frame is right-handed."""
