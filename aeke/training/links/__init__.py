"""The embedding trainer: for an audit, for `train --model`, for a refresh and for TypeE."""
