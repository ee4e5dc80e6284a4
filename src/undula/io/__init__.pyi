from .readers import open_frames as open_frames
