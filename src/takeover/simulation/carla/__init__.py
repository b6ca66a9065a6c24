"""The CARLA back end. CARLA's left-handed frame stays inside it, and only `bridge_process` imports `carla`."""
