"""Road networks, routes and OpenDRIVE."""
