"""A user's arrays and tables on their way in: paired by label, and turned into doubles."""
