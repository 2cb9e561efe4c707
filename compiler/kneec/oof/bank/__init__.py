"""OOF tables, reference labels and folds: read as people save them, and aligned by study."""
