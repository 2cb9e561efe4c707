"""Builds timm encoders, splits them into stages that members can share, and runs them."""
