"""CatBoost: its two file formats, its hashed categories, its counters and its trees."""
