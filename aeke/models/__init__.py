"""The models, as single-device torch modules."""
