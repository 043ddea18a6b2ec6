"""Backbones, layers and losses, written in ``keras.ops``."""
