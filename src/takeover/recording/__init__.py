"""Acquires, stores and reads sample streams: LSL and serial devices, XDF, video, and the files of other programs."""
