"""timm encoders: how each is built, cut into stages, shared among members and run."""
