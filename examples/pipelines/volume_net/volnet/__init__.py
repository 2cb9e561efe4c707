"""A 3D network over one sagittal and one coronal volume."""
