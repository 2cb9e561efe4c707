"""The trip to Kaggle and back: upload, push, follow, submit."""
