"""The session loop, which is the same in both worlds and in real and virtual time."""
