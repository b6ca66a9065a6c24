"""Readers of recordings that other programs wrote, one module per format. `loader.load_files` chooses among them."""
