"""The outage detector's constants that a search needs before it loads the detector."""

WINDOW_HOURS = (1, 6, 24)
HISTORY_DAYS = 28
MIN_OUTAGE_SIZE = 5
