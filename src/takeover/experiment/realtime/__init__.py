"""A run in real time: its six processes, and the messages and commands between them."""
