"""The tree ensemble: growing it with any library, tuning it, and finding its leaves."""
